"""The keys of a result's `figures`. Budgets and comparisons refer to metrics by these names."""

STAGES = ("decode", "crop", "detector", "landmarks", "classifier", "segmenter", "tracking")
PERCENTILES = (50, 90, 99)

MASF1_TOLERANCE = 0.01  # scores that differ by less count as equal
HIGHER_IS_BETTER = ("fps", "masf1")
METRIC_NAMES = (
    # from the throughput rounds
    *(f"{stage}_p{percent}_ms" for stage in (*STAGES, "frame") for percent in PERCENTILES),
    *("fps", "cpu_percent", "peak_mb", "cold_start_s", "masf1"),
    # from the real-time run
    *(f"age_p{percent}_ms" for percent in PERCENTILES),
    *("dropped_percent", "clock_start_s", "final_time_s", "holds_missed"),
)
