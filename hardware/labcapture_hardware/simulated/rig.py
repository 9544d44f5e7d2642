"""The simulated bench: it connects the fake devices, and has controls for what a person would adjust."""

import logging
import math
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

import numpy as np

from labcapture_hardware.base.arrays import Floats
from labcapture_hardware.base.clock import Clock, SystemClock, VirtualClock
from labcapture_hardware.base.errors import InputError
from labcapture_hardware.base.operator import Dial, Element
from labcapture_hardware.bench_file import BenchFile
from labcapture_hardware.devices import DmdMode, Roi
from labcapture_hardware.simulated import jones, setup
from labcapture_hardware.simulated.ace2 import FakeAce2
from labcapture_hardware.simulated.display import SimulatedDisplay
from labcapture_hardware.simulated.dlpc900 import FakeDlpc900
from labcapture_hardware.simulated.exposure import Exposure
from labcapture_hardware.simulated.faults import Fault, FaultPlan
from labcapture_hardware.simulated.hidden import Hidden, draw_hidden, with_sample
from labcapture_hardware.simulated.imaging import Imaging
from labcapture_hardware.simulated.kernel import Kernel, OpticsBySample
from labcapture_hardware.simulated.mirrors import Mirrors, planes_of
from labcapture_hardware.simulated.operator import SimulatedOperator
from labcapture_hardware.simulated.scene import Scene
from labcapture_hardware.simulated.sensor import Sensor
from labcapture_hardware.simulated.settings import SimulatedSettings
from labcapture_hardware.simulated.truth import LoggingCamera, TruthLog

SAVE_EVERY_S = 30.0
LED_FLOOR = 0.8  # each fade removes 1% of the LED's output above this
BUMP_PX = (6.0, 14.0)

log = logging.getLogger(__name__)


class _RealClock(SystemClock):
    """Real time, continuing from the bench's saved time."""

    def __init__(self, start_s: float) -> None:
        self._offset_s = start_s - super().now_s()

    def now_s(self) -> float:
        return super().now_s() + self._offset_s


class Rig:
    """Any thread may use `setup`, and the controls from `turn` to `mend`. The rest is for tests."""

    def __init__(self, config: BenchFile, folder: Path, optics: OpticsBySample | None, realtime: bool) -> None:
        settings = self.settings = config.simulated or SimulatedSettings()
        hidden = self._hidden = draw_hidden(settings)
        self._config, self._folder = config, folder
        self._optics = optics if isinstance(optics, Mapping) else {"": optics}
        self._sample = lru_cache(maxsize=4)(self._make_sample)
        first = setup.first_setup(settings, hidden, config.metasurface_fixed, next(iter(self._optics)))
        saved = setup.load_saved(folder, settings.seed, first)
        if saved.setup.sample not in self._optics:  # it was deleted from the bench file
            saved = saved.model_copy(update={"setup": saved.setup.model_copy(update={"sample": first.sample})})
        self._saved = saved.model_copy(update={"connections": saved.connections + 1})
        self.setup = self._saved.setup
        # A killed process may have run for a while after its last save, and time must not run backwards.
        start_s = self._saved.time_s + SAVE_EVERY_S * (self._saved.connections > 1)
        self.clock: Clock = _RealClock(start_s) if realtime else VirtualClock(start_s)
        noise, jitter, faults, rough = np.random.default_rng([settings.seed, 5, self._saved.connections]).spawn(4)

        self.faults = FaultPlan(faults, settings.fault_gap_frames)
        self.board = FakeDlpc900(self.clock, refresh_hz=settings.refresh_hz)
        self.display = SimulatedDisplay(
            self.clock, settings.refresh_hz, hidden.display_ppm, config.mirrors_per_pixel, jitter, self.sync
        )
        self.sensor = Sensor(settings.seed, noise, hidden.rough, settings.monochrome)
        serial = str(40_000_000 + settings.seed)
        self.ace2 = FakeAce2(self, self.clock, serial, hidden.camera_ppm, settings.camera_gamma)
        self.camera = LoggingCamera(self.ace2, config.camera.serial, config.camera.trigger_line)
        self.operator = SimulatedOperator(self, config.metasurface_fixed, takes_time=not realtime)

        self._mirrors = Mirrors(self.display.period_s, hidden.delay_s)
        self._scene = Scene(settings, self.display, self._mirrors, self.faults, hidden.rough, rough)
        self._caused: deque[tuple[Fault, float | None]] = deque()
        self._lock = threading.RLock()
        self.board.on_change = self._read_board
        self.save()

    def turn(self, dial: Dial, reading_deg: float) -> None:
        self.change(dials_deg=self.setup.dials_deg | {dial: reading_deg % 360})

    def place(self, element: Element, inserted: bool) -> None:
        others = {found for found in self.setup.inserted if found != element}
        self.change(inserted=sorted(others | {element} if inserted else others))

    def swap(self, sample: str) -> None:
        """Put another sample into the holder."""
        if sample not in self._optics:
            raise InputError(f"The simulated bench has no sample `{sample}`.")
        self.change(sample=sample)

    def change(self, **changes: object) -> None:
        """Set fields of `setup`, such as `defocus_px`."""
        with self._lock:
            self.setup = setup.Setup.model_validate(self.setup.model_dump() | changes)
            self.save()

    def misalign(self) -> None:
        """Turn every dial at random, and spoil the focus and the centring."""
        rng = np.random.default_rng([self.settings.seed, 6, int(self.clock.now_s())])
        defocus_px, x, y = (rng.choice((-1, 1), 3) * rng.uniform((1, 0.2, 0.2), (2.5, 0.4, 0.4))).round(2).tolist()
        dials_deg = {dial: setup.on_dial(rng.uniform(0, 360)) for dial in self.setup.dials_deg}
        self.change(dials_deg=dials_deg, defocus_px=defocus_px, decentre=(x, y))

    def cause(self, fault: Fault, duration_s: float | None = None) -> None:
        """Inject a fault at the next use of a device, armed or not. A bumped camera or dead LED lasts until `mend`."""
        self._caused.append((fault, duration_s))

    def mend(self) -> None:
        """Restore the LED and the camera's position, and end the faults that corrupt frames."""
        with self._lock:
            self._clear_faults()
            self.change(led=1.0, bump_px=(0.0, 0.0))

    @contextmanager
    def armed(self) -> Iterator[None]:
        """Inject the scheduled faults, if this bench has any. They all end with the block, except an outage."""
        if self.faults.armed or not self.settings.faults:
            yield
            return
        self.faults.armed = True
        try:
            yield
        finally:
            self.faults.armed = False
            self._clear_faults()

    def save(self) -> None:
        with self._lock:
            self._saved = self._saved.model_copy(update={"setup": self.setup, "time_s": self.clock.now_s()})
            try:
                setup.save(self._folder, self._saved)
            except OSError as error:  # a real bench keeps working when the disk is full, so this one must too
                log.warning("The simulated bench's state could not be saved: %s", error)

    # The ground truth, for tests.

    @property
    def hidden(self) -> Hidden:
        return self._sample(self.setup.sample)[0]

    @property
    def imaging(self) -> Imaging:
        return self._sample(self.setup.sample)[1]

    def record_truth(self) -> TruthLog:
        """Start logging the true content of each delivered frame."""
        self.camera.log = TruthLog()
        return self.camera.log

    def image_to_camera(self, points: Floats, shifted: bool = False) -> Floats:
        """Where image points (..., 2) fall on the sensor; `shifted` is with the metasurface in."""
        inserted = ("metasurface",) if shifted else ()
        return self.imaging.lens.image_to_camera(points, self.setup.model_copy(update={"inserted": inserted}))

    def response(self, mode: DmdMode) -> Floats:
        """Intensity for each of the 256 grey levels, where all mirrors on is 1."""
        return planes_of(mode, self.settings.limited_range).response

    @property
    def beams(self) -> jones.Beams:
        return jones.beams(self.hidden, self.setup)

    @property
    def kernel(self) -> Kernel:
        """The full PSF of the current setup, without the shift: `taps`, `throughput` and `sharp_share`."""
        return self.imaging.kernels.of(self.setup)

    # The camera's `World`.

    def sync(self) -> None:
        with self._lock:
            self._read_board()
            if self.ace2.stream is not None:
                self.ace2.stream.advance(self.clock.now_s())
            while self._caused:
                self._inject(*self._caused.popleft(), self.clock.now_s())
            if self.clock.now_s() >= self._saved.time_s + SAVE_EVERY_S:
                self.save()

    def next_pattern_s(self, after_s: float) -> float:
        return self._mirrors.next_pattern_s(after_s)

    def pulses(self, line: str, pattern_s: float) -> bool:
        wired = self.settings.trigger_cable and line == self._config.camera.trigger_line
        return wired and self._mirrors.pulses_at(pattern_s)

    def exposure_starts(self, time_s: float) -> None:
        with self._lock:
            for fault in self.faults.due_at(time_s):
                self._inject(fault, None, time_s)

    def expose(self, begin_s: float, end_s: float) -> Exposure:
        return self._scene.expose(begin_s, end_s, self.setup)

    def electrons(self, exposure: Exposure, roi: Roi) -> Floats:
        light_s, duration_s = self._sample(exposure.setup.sample)[1].light(exposure, roi), exposure.duration_s
        return self.sensor.electrons(light_s, exposure.led, exposure.room_light * duration_s, duration_s, roi)

    def _make_sample(self, sample: str) -> tuple[Hidden, Imaging]:
        hidden, sizes = with_sample(self._hidden, self.settings, sample), self._config
        optics, coherence = self._optics[sample], self.settings.coherence
        return hidden, Imaging(hidden, optics, sizes.image_px, sizes.mirrors_per_pixel, coherence)

    def _clear_faults(self) -> None:
        with self._lock:
            self._caused.clear()
            self.faults.end_all()
            self.ace2.pending.waiting.clear()
            self.display.waiting.clear()

    def _read_board(self) -> None:
        self._mirrors.record(self.clock.now_s(), self.board.mirrors)
        self.display.set_plugged(self.board.receiver_powered)

    def _inject(self, fault: Fault, duration_s: float | None, time_s: float) -> None:
        episode = self.faults.begin(fault, time_s, duration_s)
        duration_s = episode.end_s - time_s
        match fault:
            case "dropped_frame" | "incomplete_frame" | "stale_frame" | "ignored_trigger":
                self.ace2.pending.waiting[fault] += 1
            case "late_frame" | "torn_frame":
                self.display.glitch(fault)
            case "camera_unplugged":
                self.ace2.unplug(duration_s)
            case "dmd_unplugged":  # nobody could put a plain screen back into video mode
                self.board.unplug(duration_s, power=self._config.dmd.driver != "plain")
            case "lost_lock":
                self.board.lose_lock(duration_s)
            case "fading_led":
                led = self.setup.led
                self.setup = self.setup.model_copy(update={"led": led - max(led - LED_FLOOR, 0) / 100})
            case "dead_led":
                self.change(led=0.0)
            case "bumped_camera":
                size_px = BUMP_PX[0] + episode.strength * (BUMP_PX[1] - BUMP_PX[0])
                x, y = self.setup.bump_px
                self.change(bump_px=(x + size_px * math.cos(episode.seed), y + size_px * math.sin(episode.seed)))
