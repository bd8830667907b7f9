"""The station's health as Prometheus metrics."""

from collections.abc import Callable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from poseclock_devices.station.health import CameraHealth, Health

_CAMERA_METRICS: list[tuple[type[GaugeMetricFamily | CounterMetricFamily], str, str, Callable[[CameraHealth], int]]] = [
    (GaugeMetricFamily, "up", "1 while frames arrive", lambda camera: camera.state == "live"),
    (CounterMetricFamily, "frames", "Frames processed", lambda camera: camera.frames),
    (CounterMetricFamily, "dropped", "Frames dropped", lambda camera: camera.dropped),
    (CounterMetricFamily, "restarts", "Restarts of the worker process", lambda camera: camera.restarts),
]


class HealthCollector(Collector):
    def __init__(self, health: Health, saved_count: int) -> None:
        self._health, self._saved_count = health, saved_count

    def collect(self) -> Iterator[Metric]:
        health = self._health
        yield CounterMetricFamily("poseclock_holds", "Holds saved since the start", self._saved_count)
        gauges = {
            "healthy": ("1 unless there is a problem", health.ok),
            "unsaved_holds": ("Unsaved holds in memory", health.unsaved_holds),
            "viewers": ("Open streams of live events", health.viewers),
            "free_disk_bytes": ("Free space in the database's file system", health.free_disk_mb * 1e6),
            "temperature_celsius": ("CPU temperature", health.temperature_c),
            "mqtt_connected": ("1 while the broker is connected", health.mqtt_connected),
        }
        for name, (description, value) in gauges.items():
            if value is not None:
                yield GaugeMetricFamily(f"poseclock_{name}", description, float(value))
        for family, name, description, get_value in _CAMERA_METRICS:
            metric = family(f"poseclock_camera_{name}", description, labels=["camera"])
            for camera in health.cameras:
                metric.add_metric([camera.name], get_value(camera))
            yield metric
