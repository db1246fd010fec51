"""A pytest plugin: nbval gives a cell's output five seconds, with no option for more."""


def pytest_collection_modifyitems(items):
    for cell in items:
        assert hasattr(cell, "output_timeout"), "nbval no longer has this attribute"
        cell.output_timeout = 300
        cell.parent.skip_compare = (*{*cell.parent.skip_compare, "image/gif"},)  # as other pictures
