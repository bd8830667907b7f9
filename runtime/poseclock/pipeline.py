"""The pipeline's stages, in the order in which they run. Each is in the directory of its name.

sources -Frame-> sampling -PoseRequest-> tracking -PoseEstimate-> classification -Observation-> segmentation -Event->
                    ^                       ^                                                        |        outputs
                    +-----------------------+---------------------- TrackStatus <--------------------+

Every hold and stroke comes from here. `Stream` adds input checks, and starts a new pipeline after a gap or a cut.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

from poseclock.classification.track_classifier import TrackClassifier
from poseclock.engine import Engine
from poseclock.pose.backend import PoseEstimate
from poseclock.sampling.factory import create_sampler
from poseclock.sampling.sampler import PoseRequest
from poseclock.segmentation.track_segmenter import TrackSegmenter
from poseclock.sources.frame import Frame
from poseclock.track import Track
from poseclock.tracking.tracker import Tracker
from poseclock.types import Event, Observation, Pose, RejectionReason

ObservationCallback = Callable[[Observation], None]


class FramePipeline:
    """Turns one scene's frames into events."""

    def __init__(
        self,
        engine: Engine,
        track_ids: Iterator[int],
        on_observation: ObservationCallback = lambda _: None,
        is_live: bool = False,
    ) -> None:
        task, config, settings = engine.bundle.task, engine.config, engine.settings
        self.sampler = create_sampler(task, config.sampler, engine.motion, engine.sampling_options, is_live)
        self.tracker = Tracker(engine.load_backend(), engine.motion, config, settings.zone, task, track_ids, is_live)
        self.people: dict[Track, PosePipeline] = {}
        self.engine = engine
        self._on_observation, self._is_live = on_observation, is_live

    def push_frame(self, frame: Frame) -> Iterator[Event]:
        sampler, tracker = self.sampler, self.tracker
        for track in tracker.tracks:
            if track.status.is_ending:
                track.status = self.people[track].segmenter.get_status(frame.time_s)
        sampler.add_frame(frame, tracker.tracks)

        due_tracks = [track for track in tracker.tracks if sampler.is_due(track)]
        for track in due_tracks:
            yield from self._sample_track(track)
        if tracker.tracks and not due_tracks:  # only fresh poses tell known people from new ones
            return

        for track in tracker.detect_people(frame) if sampler.claim_search() else ():
            self.people[track] = self._create_person(track)
            yield from self._start_track(track, frame)
        for track, end_s in tracker.remove_tracks(frame.time_s):
            yield from self.people.pop(track).segmenter.close(frame.time_s, end_s)

    def push_photo(self, frame: Frame) -> list[Observation]:
        """Classify everyone in a photo, which needs neither sampling nor segmentation."""
        self.people = {track: self._create_person(track) for track in self.tracker.detect_people_in_photo(frame)}
        return [self._classify(track, frame, track.estimate) for track in self.people]

    def close(self, end_s: float) -> Iterator[Event]:
        for track, person in self.people.items():
            if track.status.is_in_skill or track.status.is_uncertain or track.status.hold:
                yield from self._sample_track(track)
            yield from person.segmenter.close(end_s)

    def _create_person(self, track: Track) -> "PosePipeline":
        return PosePipeline(self.engine, track.id, self._on_observation, self._is_live)

    def _sample_track(self, track: Track) -> Iterator[Event]:
        if request := self.sampler.request_newest_frame(track):
            yield from self._process(track, [self._estimate(track, request)])

    def _start_track(self, track: Track, frame: Frame) -> Iterator[Event]:
        """Someone who is found already in a skill is also sampled in the past, to find where it started."""
        pending: list[tuple[Frame, PoseEstimate | None]] = [(frame, track.estimate)]
        request = self.sampler.request_oldest_frame()
        if request and self._classify(track, *pending[0]).label and not self.tracker.is_timed_by_another(track):
            pending.append(self._estimate(track, request))
        yield from self._process(track, pending)

    def _process(self, track: Track, pending: list[tuple[Frame, PoseEstimate | None]]) -> Iterator[Event]:
        """Segment a stack of estimates, earliest first. The sampler adds frames where two observations disagree."""
        while pending:
            frame, estimate = pending[-1]
            observation = self._classify(track, frame, estimate)
            if request := self.sampler.request_earlier_frame(track, estimate, observation):
                pending.append(self._estimate(track, request))
                continue
            pending.pop()
            yield from self.people[track].push_observation(observation)
            track.status = self.people[track].segmenter.get_status()
            self.tracker.update_track(track, frame, estimate, observation)
            self.sampler.pose_cache.update_track(track, frame, estimate, observation)

    def _estimate(self, track: Track, request: PoseRequest) -> tuple[Frame, PoseEstimate | None]:
        estimate = self.tracker.estimate_pose(track, request)
        is_far = bool(estimate and track.status.is_far and self.people[track].classifier.is_far(estimate.pose))
        return request.frame, self.tracker.recovery.recover_pose(track, request, estimate, is_far)

    def _classify(self, track: Track, frame: Frame, estimate: PoseEstimate | None) -> Observation:
        classifier = self.people[track].classifier
        pose, reason = self.tracker.validator.validate_pose(track, frame, estimate)
        observation = classifier.add_rest_probability(classifier.classify(frame.time_s, pose, reason))
        if estimate and self.tracker.occlusion.is_identity_switch(track, frame, estimate, observation):
            return classifier.classify(frame.time_s, None)
        if estimate and estimate.is_cached and not estimate.is_converged:
            return replace(observation, has_stopped=True)
        return observation


class PosePipeline:
    """The classifier and segmenter of one person. Poses from another model enter the pipeline here."""

    def __init__(
        self, engine: Engine, track_id: int, on_observation: ObservationCallback = lambda _: None, is_live: bool = False
    ) -> None:
        config = engine.config.segmenter
        self.classifier = TrackClassifier(engine.classifier, track_id, config.min_skill_probability)
        self.segmenter = TrackSegmenter(self.classifier, config, engine.settings.min_hold, on_observation, is_live)

    def push_pose(self, time_s: float, pose: Pose | None, reason: RejectionReason | None = None) -> list[Event]:
        return self.push_observation(self.classifier.classify(time_s, pose, reason))

    def push_observation(self, observation: Observation) -> list[Event]:
        self.classifier.update_history(observation)
        return self.segmenter.push(observation)
