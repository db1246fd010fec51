"""camera.c on this computer, against stand-ins that behave as esp32-camera v2.1.5's drivers do."""

import shutil
import subprocess
from pathlib import Path

import pytest

from capsulelib.device import hardware, toolchain
from capsulelib.device.generate import generate

SETTERS = (
    "whitebal awb_gain wb_mode ae_level exposure_ctrl aec_value gain_ctrl agc_gain vflip hmirror"
).split()
PINS = "pwdn reset xclk sccb_sda sccb_scl d0 d1 d2 d3 d4 d5 d6 d7 vsync href pclk".split()
PIDS = {name: number for number, name in enumerate(hardware.SENSORS, 1)}
HEADERS = {
    "sdkconfig.h": "#define CONFIG_SPIRAM 1\n#define CONFIG_SPIRAM_MODE_OCT 1\n",
    "esp_camera.h": f"""
#include <stddef.h>
#include <stdint.h>
typedef int esp_err_t;
enum {{ ESP_OK, LEDC_TIMER_0, LEDC_CHANNEL_0, PIXFORMAT_RGB565, FRAMESIZE_240X240,
        CAMERA_FB_IN_PSRAM, CAMERA_GRAB_LATEST }};
enum {{ {", ".join(f"{name}_PID = {number}" for name, number in PIDS.items())} }};
typedef struct {{
    int {", ".join(f"pin_{pin}" for pin in PINS)};
    int xclk_freq_hz, ledc_timer, ledc_channel, pixel_format, frame_size;
    int fb_count, fb_location, grab_mode;
}} camera_config_t;
typedef struct {{ uint8_t *buf; size_t len, width; }} camera_fb_t;
typedef struct {{ uint16_t PID; }} sensor_id_t;
typedef struct {{ const char *name; }} camera_sensor_info_t;
typedef struct {{ int8_t ae_level; uint16_t aec_value; uint8_t agc_gain; }} camera_status_t;
typedef struct sensor sensor_t;
struct sensor {{
    sensor_id_t id;
    camera_status_t status;
    {" ".join(f"int (*set_{name})(sensor_t *, int);" for name in SETTERS)}
}};
const char *esp_err_to_name(esp_err_t);
esp_err_t esp_camera_init(const camera_config_t *);
sensor_t *esp_camera_sensor_get(void);
camera_sensor_info_t *esp_camera_sensor_get_info(sensor_id_t *);
camera_fb_t *esp_camera_fb_get(void);
void esp_camera_fb_return(camera_fb_t *);
""",
}
COLOUR = SETTERS[:8]


@pytest.fixture(scope="module")
def camera(models, tmp_path_factory):
    """Compile camera.c for a board and its options. The result boots it with some driver."""

    def compiled(board="xiao-sense", **options):
        folder = tmp_path_factory.mktemp("camera")
        main = generate(folder, models, camera=True, board=hardware.load(board, **options)) / "main"
        for name, text in HEADERS.items():
            (folder / name).write_text(text)
        driver = shutil.copy(Path(__file__).with_name("sensor.c"), folder)
        flags = [
            "-Wall",
            "-Wextra",
            "-Werror",
            *(f"-I{main / p}" for p in ("..", ".", "app", "core")),
        ]
        sources = [main / "camera.c", main / "pixels.c", driver]
        toolchain.call([toolchain.HOST_COMPILER, *flags, *sources, "-o", folder / "camera"])

        def boot(sensor, **quirks):
            """The description, and the calls that the driver got, as `name=value`."""
            known = {"NAME": sensor, "PID": str(PIDS.get(sensor, 0))} if sensor else {}
            done = subprocess.run(
                folder / "camera", env=known | quirks, capture_output=True, text=True, check=True
            )
            *calls, description = done.stdout.splitlines()
            return description, calls

        return boot

    return compiled


@pytest.fixture(scope="module")
def automatic(camera):
    return camera()


@pytest.fixture(scope="module")
def manual(camera):
    return camera(white_balance="office", exposure=1000, gain=4, flip=True, mirror=True)


def test_a_full_driver_gets_every_setting(automatic, manual):
    calls = "clock=20 whitebal=1 wb_mode=1 awb_gain=1 exposure_ctrl=1 gain_ctrl=1 ae_level=-1"
    assert automatic("OV2640") == ("OV2640", [*calls.split(), "picture"])
    calls = """clock=20 vflip=1 hmirror=1 whitebal=1 wb_mode=3 awb_gain=1
        exposure_ctrl=0 aec_value=1000 gain_ctrl=0 agc_gain=4"""
    assert manual("OV2640") == ("OV2640", [*calls.split(), "picture"])


@pytest.mark.parametrize("quirk", ["null", "dummy"])
def test_a_driver_with_no_setters_still_takes_pictures(automatic, manual, quirk):
    aim = "aim of the automatic exposure NOT lowered"
    description, calls = automatic("GC2145", **dict.fromkeys(COLOUR, quirk))
    assert description == f"GC2145; white balance NOT fixed; {aim}"
    assert calls[-1] == "picture"
    description, calls = manual("GC2145", **dict.fromkeys(SETTERS, quirk))
    unfixed = "white balance NOT fixed; exposure NOT fixed; gain NOT fixed"
    assert description == f"GC2145; NOT flipped; NOT mirrored; {unfixed}; {aim}"
    assert calls[-1] == "picture"


@pytest.mark.parametrize("quirk", ["null", "dummy", "ignores"])
@pytest.mark.parametrize(
    ("setter", "switch", "name"),
    [("aec_value", "exposure_ctrl", "exposure"), ("agc_gain", "gain_ctrl", "gain")],
)
def test_what_cannot_be_fixed_goes_back_to_automatic(manual, setter, switch, name, quirk):
    description, calls = manual("NT99141", **{setter: quirk})
    assert description == f"NT99141; {name} NOT fixed"
    assert [call for call in calls if call.startswith(switch)] == [f"{switch}=0", f"{switch}=1"]
    assert "ae_level=-1" in calls


def test_a_clamped_exposure_is_reported(manual):
    assert manual("OV3660", aec_value="783")[0] == "OV3660; exposure 783, NOT 1000"


def test_the_ov5640_needs_two_levels_to_get_darker(automatic):
    """Its driver's level n aims at 55 + 10 n, and its registers start at 44."""
    assert "ae_level=-2" in automatic("OV5640")[1]
    assert "ae_level=-1" in automatic("OV3660")[1]
    assert "NOT lowered" in automatic("NT99141", ae_level="ignores")[0]


def test_what_does_no_harm_is_not_reported(camera, manual):
    assert manual("GC0308", awb_gain="dummy")[0] == "GC0308"  # its modes need no such switch
    assert manual("OV7725", **dict.fromkeys(("whitebal", "gain_ctrl"), "echoes"))[0] == "OV7725"
    assert camera(white_balance="auto")("GC2145", wb_mode="dummy")[0] == "GC2145"


def test_a_setter_with_another_meaning_is_left_alone(manual):
    """The SC030IOT has no switches. These three would set its colour gains and its metering."""
    quirks = dict.fromkeys(("whitebal", "exposure_ctrl", "gain_ctrl"), "null")
    _, calls = manual("SC030IOT", wb_mode="dummy", **quirks)
    assert not [call for call in calls if call.startswith(("awb_gain", "aec_value", "agc_gain"))]


def test_with_no_sensor_the_board_starts_and_says_so(automatic):
    assert automatic(None) == ("did NOT start, with ESP_ERR_NOT_SUPPORTED", ["clock=20"])


def test_a_sensor_whose_number_was_misread_still_works(automatic):
    description, calls = automatic("misread")
    assert (description, calls[-1]) == ("an unknown sensor", "picture")


def test_freenove_turns_each_sensor_as_its_makers_sketch_does(camera):
    boot = camera("freenove")
    turned = {"OV2640": ["vflip=1", "hmirror=1"], "GC2145": [], "GC0308": []}
    for sensor in hardware.SENSORS:
        _, calls = boot(sensor)
        assert calls[: calls.index("whitebal=1")] == [
            "clock=10",
            *turned.get(sensor, ["hmirror=1"]),
        ]
