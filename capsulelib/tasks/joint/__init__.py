"""One automaton for bleeding, anomalies and depth. It alone builds on other tasks."""
