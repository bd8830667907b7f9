"""Awkward inputs made from real holds, in Python and in the phone runtime."""

from collections import defaultdict

from footage import CACHE_DIRECTORY, read_labelled_videos
from measuring import Context, format_table
from phone import get_boundary_error_s, serve_site

import phone_support
from poseclock import Engine, analyze_file
from real_cases import CASES, RealClip, is_right

_MIN_HOLD_S = 1.0  # a shorter hold has no middle in which to hide a head or insert a cut
_TOLERANCE_S = 0.1


def score_field_cases(context: Context) -> str:
    engine = Engine()
    # These clips have no labels, so each one that gives exactly one hold unchanged is expected to keep it.
    unlabelled = context.limit_items(sorted(context.get_data_path("awkward").glob("*.mp4")), 0)
    videos = read_labelled_videos(context.get_data_path("holds"))
    videos += [(path, analyze_file(path, engine).segments) for path in unlabelled]
    sources = context.limit_items(
        [RealClip(path, holds[0]) for path, holds in videos if len(holds) == 1 and holds[0].duration >= _MIN_HOLD_S]
    )
    failures: dict[str, list[str]] = defaultdict(list)
    agreements: dict[str, list[bool]] = defaultdict(list)
    with serve_site(context) as server, phone_support.open_phone_page() as page:
        phone_support.load_runtime(page, server.url)
        for source in sources:
            for name in context.limit_items([*CASES]):
                path, case = source.make_case(name, CACHE_DIRECTORY)
                holds = analyze_file(path, engine.with_settings(slow_motion=case.slow_motion)).segments
                failures[name] += [] if is_right(holds, case.holds) else [path.stem]
                if isinstance(result := phone_support.analyze_clip(page, path, slowMotion=case.slow_motion), dict):
                    agreements[name].append(
                        get_boundary_error_s(holds, phone_support.parse_segments(result)) <= _TOLERANCE_S
                    )
    rows = [
        [name, len(sources) - len(stems), f"{sum(agreements[name])} of {len(agreements[name])}", " ".join(stems)]
        for name, stems in failures.items()
    ]
    return format_table(("Case", f"Correct, of {len(sources)}", "Phone agrees, of those it opens", "Failures"), rows)
