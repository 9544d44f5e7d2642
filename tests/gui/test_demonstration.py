from pathlib import Path

import numpy as np
import pytest

import labcapture.api as lc


def error_of(picture, frame):
    return np.std((picture - frame.source)[8:-8, 8:-8])


def test_a_photograph_is_shown_restored_and_classified_in_the_window_and_the_terminal(person, cli):
    images = lc.open_set(lc.build_sample_set("small", 30, size_px=96).path)
    lc.rehearse("small", "task")
    window = person.open()
    window.bench.kind.setCurrentText("Two samples")
    person.connect()
    panel = window.bench.demonstration
    window.bench.tabs.setCurrentWidget(panel)
    panel.attacker.choose("task")
    person.click(panel.start)
    assert "not an attacker" in person.error().cause
    person.wait()
    panel.attacker.choose("")
    panel.task.choose("task")
    panel.sample.choose("ring")
    person.click(panel.start)
    person.until(lambda: panel.frame)
    person.click(panel.previous)
    person.until(lambda: panel.frame.row == 29)
    person.type(panel.search, "mistyped\n")
    person.until(lambda: "no image 'mistyped'" in window.note.text())
    person.type(panel.search, f"{images.ids[7]}\n")
    person.until(lambda: panel.frame.row == 7)
    frame = panel.frame
    assert np.array_equal(frame.source, images.read([7])[0])
    assert error_of(frame.restored, frame) < 0.8 * error_of(frame.capture, frame)
    assert [tile.value.text() for tile in panel.tiles] == [images.labels[7], str(frame.task), "–"]
    person.click(panel.start)
    person.wait()
    window.app.disconnect_bench()
    person.wait()

    options = ["--bench", "simulated-samples", "--seconds", 0, "--task-model", "task"]
    status, printed = cli("live", "small", *options, "--image", images.ids[3], "--image", images.ids[7])
    assert (status, printed.count("; task ")) == (0, 2)
    percent = printed.split(f"{images.ids[7]} ({images.labels[7]}); task {frame.task.label}: ")[1].split("%")[0]
    assert int(percent) == pytest.approx(100 * frame.task.probability, abs=10)
    assert cli("live", "small", *options, "--image", "mistyped")[0] == 2
    assert not list(Path().glob("runs"))
