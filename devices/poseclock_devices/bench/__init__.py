"""`poseclock bench` measures the pipeline's throughput and latency on a device."""
