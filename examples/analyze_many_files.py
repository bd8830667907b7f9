"""Analyze several files with one set of loaded models: python examples/analyze_many_files.py FILE..."""

import sys

import poseclock

engine = poseclock.Engine()
for path in sys.argv[1:]:
    try:
        analysis = poseclock.analyze_file(path, engine)
    except poseclock.SourceError as error:
        print(f"{path}: skipped, {error.cause}")
    else:
        print(f"{path}: {len(analysis.segments)} holds in {analysis.duration:.1f} s", *analysis.warnings, sep="; ")
