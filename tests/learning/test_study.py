import json
import re
import shutil
import xml.etree.ElementTree as ElementTree
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from labcapture.audit.job import audit_set
from labcapture.audit.plain_optics import defocus_design
from labcapture.bench import load_bench
from labcapture.capture.checks.preflight import NoGo, Preflight
from labcapture.data.imageset import open_set
from labcapture.data.lab_record import LabRecord
from labcapture.data.samples import build_sample_set
from labcapture.learning.classifier import train_classifier
from labcapture.learning.settings import ClassifierSettings
from labcapture.learning.studies.file import LabSection, load_study
from labcapture.learning.studies.lab import LabCapture
from labcapture.learning.study import run_study
from labcapture.learning.training.own_files import study_files
from labcapture.optics.design import load_design, save_design
from labcapture.optics.psf import design_psf
from labcapture_hardware.base.errors import Cancelled, InputError, LabError
from labcapture_hardware.base.findings import Finding
from labcapture_hardware.base.tables import read_table
from learning.toys import TINY, Watcher, save_set, toy_images

STUDY = """\
name: <b>toy
classifier: {backbone: tiny, epochs: 0}
codesign: {epochs: 1, optics_learning_rate: 0.05}
defocus_px: [12]
"""
FIGURES = ["4a", "4b", "5a", "5b", "5c", "6a", "6b", "S1a", "S1b", "S1c", "S1d"]


def write_study(folder, text):
    folder.mkdir(exist_ok=True)
    (folder / "study.yaml").write_text(text, encoding="utf-8")
    return folder / "study.yaml"


def test_a_study_resumes_adds_a_lab_later_and_draws_the_papers_figures(toy_set, tmp_path, cli, figure_files):
    out, file = tmp_path / "out", write_study(tmp_path / "plan", f"{STUDY}reconstruct: {{epochs: 0, width: 4}}\n")
    with pytest.raises(Cancelled):
        run_study(file, out, dataset=str(toy_set), progress=Watcher("defocus-12-attacker: preparing"))
    finished = {path: path.stat().st_mtime_ns for path in out.rglob("metrics.json")}
    assert len(finished) == 6

    rows, images = toy_images()
    flicker = (Finding("flicker", "warning", detail="The laser varies."),)
    blurred = gaussian_filter(images, (0, 3, 3))
    save_set(file.with_name("lab"), rows, blurred, kind="lab", simulated_bench=True, findings=flicker)
    save_set(file.with_name("reference"), rows, images / 2, kind="lab", simulated_bench=True)
    write_study(file.parent, file.read_text(encoding="utf-8") + "lab: {set: lab, reference_set: reference}\n")
    status, printed = cli("study", file, "--dataset", toy_set, "--out", out)
    assert status == 0
    assert "Simulated bench" in printed
    assert re.search(r"Step (\d+) of \1: ", printed[printed.rindex("Step ") :])
    assert "The laser varies." in printed
    assert "The laser varies." in (out / "report.html").read_text(encoding="utf-8")
    assert printed.count("Device: ") == 1
    assert all(path.stat().st_mtime_ns == written for path, written in finished.items())

    conditions = json.loads((out / "summary.json").read_bytes())["conditions"]
    assert len(conditions) == 9
    summary = json.loads((out / "summary.json").read_bytes())
    for name in ("simulated", "defocus-12", "lab"):
        views = conditions[name], conditions[f"{name}-reconstructed"]
        assert summary["strongest"][name]["accuracy"] == max(view["accuracy"] for view in views)
        assert summary["probes"]["strongest"][name]["restored_accuracy"] is not None
    audited = audit_set(toy_set, "audit", design=out / "design.yaml")
    assert summary["strongest"]["simulated"]["effective_px"] == pytest.approx(audited.effective_px)
    assert (conditions["lab"]["paper_ap"], conditions["lab"]["paper_accuracy"]) == (0.67, 0.175)
    for name in FIGURES:
        assert "simulated bench" in "".join(ElementTree.parse(out / f"figures/fig{name}.svg").getroot().itertext())
        assert out / f"figures/fig{name}.pdf" in study_files(out)
        assert (out / f"figures/fig{name}.csv").read_bytes().count(b"\n") > 2
    drawn = read_table(out / "figures/fig4a.csv", key_column="condition")
    for name, ap in zip(drawn.texts("condition")[:-1], drawn.numbers("ap"), strict=False):
        assert ap == json.loads((out / f"models/{name}-person/metrics.json").read_bytes())["ap"]
    assert "<b>toy" not in (out / "report.html").read_text(encoding="utf-8")
    assert "Rehearsal" in (out / "report.html").read_text(encoding="utf-8")

    write_study(file.parent, file.read_text(encoding="utf-8").replace("epochs: 1", "epochs: 2"))
    with pytest.raises(InputError, match="differs in: codesign"):
        run_study(file, out, dataset=toy_set)


def test_a_colour_study_evaluates_a_given_design(tmp_path, no_study_figures):
    colour = save_set(tmp_path / "colour", *toy_images(colour=True))
    (tmp_path / "mine.yaml").write_text(
        "profiles: [{amplitude: 0.3}, {amplitude: 0.3}, {amplitude: 0.3}]", encoding="utf-8"
    )
    text = "dataset: colour\ndesign: mine.yaml\nclassifier: {backbone: tiny, epochs: 0}\ncodesign:\nreconstruct:\n"
    found = run_study(str(write_study(tmp_path, text + "defocus_px: []")), "out")
    assert list(found["conditions"]) == ["unobscured", "simulated"]
    assert found["conditions"]["simulated"]["paper_ap"] == 0.859
    with open_set("out/sets/simulated") as simulated:
        assert (simulated.images.dtype, simulated.provenance.noise_seed) == (np.float16, 0)
        assert np.array_equal(simulated.origin.digests, open_set(colour).content.digests)
    assert np.load(tmp_path / "out/sets/simulated/images.npy").shape == np.load(colour / "images.npy").shape


def test_defocus_is_a_disc_of_the_stated_diameter():
    psf = design_psf(defocus_design(load_design("example"), 40), 101)
    radius = np.hypot(*(np.indices(psf.shape) - 50))
    assert psf[radius <= 20 / np.sqrt(2)].sum() == pytest.approx(0.5, abs=0.03)
    assert psf[radius <= 22].sum() > 0.95  # diffraction spreads the rest


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("defocus_pix: [4]", "Did you mean `defocus_px`"),
        ("codesign:", "name the `design`"),
        ("lab: {bench: simulated, set: lab}", "either `bench`, or `set`"),
        ("lab: {bench: simulated}", "shows images of 256 px"),
        ("lab: {bench: lab}", "not fabricated yet"),
        ("lab: {set: partial}", "a capture of every image"),
        ("lab: {set: resplit}", "a different split or label"),
        ("lab: {set: foreign}", "different source images"),
        ("design: example\ncodesign:\nlab: {set: lens}", "the study's design differs"),
        ("design: absent.yaml", "no design file"),
    ],
)
def test_a_study_that_cannot_finish_is_refused_before_it_trains(toy_set, tmp_path, cli, text, cause):
    rows, images = toy_images()
    save_set(tmp_path / "partial", rows[1:], images[1:])
    save_set(tmp_path / "resplit", [row | {"split": "train"} for row in rows], images)
    save_set(tmp_path / "foreign", rows, images, open_set(toy_set).origin[np.arange(70)[::-1]], kind="lab")
    save_set(tmp_path / "lens", rows, images, kind="lab", inputs={"design": "another"})
    status, printed = cli("study", write_study(tmp_path, text), "--dataset", toy_set, "--out", "out")
    assert status == 2
    assert cause in printed
    assert not (tmp_path / "out").exists()


def test_the_shipped_studies_load():
    assert load_study("paper").classifier.backbone == "resnet50"
    assert (
        load_study("resistant").codesign.loss_weights.recoverable
        > load_study("paper").codesign.loss_weights.recoverable
    )
    assert load_study("small").lab.bench == "simulated"


def test_the_simulated_bench_is_given_the_design_and_captures_both_states(tmp_path, no_study_figures):
    build_sample_set(tmp_path / "set", 30)
    (tmp_path / "mine.yaml").write_text("profiles: [{amplitude: 0.6, zernike_rad: [0, 0, 3, 9]}]", encoding="utf-8")
    text = "dataset: set\ndesign: mine.yaml\nclassifier: {backbone: tiny, input_px: 32, epochs: 0}\ncodesign:\n"
    found = run_study(
        write_study(tmp_path, text + "reconstruct:\ndefocus_px: []\nlab: {bench: simulated, accept: [leak]}"),
        tmp_path / "out",
    )
    assert found["simulated_bench"]
    assert list(found["conditions"]) == ["unobscured", "reference", "simulated", "lab", "transfer"]
    folders = [tmp_path / "set", *(tmp_path / "out/sets" / name for name in ("simulated", "reference", "lab"))]
    detail = [np.diff(gaussian_filter(open_set(folder).read(range(30)), (0, 2, 2))).ravel() for folder in folders]
    correlation = np.corrcoef(detail)
    assert correlation[2, 0] > correlation[2, 1]  # the reference is like the source
    assert correlation[3, 1] > correlation[3, 0]  # and the lab is like the simulation


def test_a_study_ends_without_a_lab_only_if_a_simulated_bench_refuses_the_optics(monkeypatch, no_study_figures):
    build_sample_set(Path("set"), 30)
    text = "dataset: set\ndesign: example\nclassifier: {backbone: tiny, input_px: 32, epochs: 0}\ncodesign:\n"

    def study_refused(bench, code):
        refusal = NoGo(Preflight([Finding(code, "failed", "Optics", "The image is sharp.")]))
        monkeypatch.setattr("labcapture.learning.studies.lab.capture", Mock(side_effect=refusal))
        file = write_study(Path(), text + f"reconstruct:\ndefocus_px: []\nprobes: false\nlab: {{bench: {bench}}}")
        return run_study(file, bench)

    with pytest.raises(NoGo):
        study_refused("lab", "optics")
    with pytest.raises(NoGo, match=r"`accept: \[leak\]`"):
        study_refused("simulated", "leak")
    assert list(study_refused("simulated", "optics")["conditions"]) == ["unobscured", "simulated"]
    assert "no lab results" in Path("simulated/report.html").read_text(encoding="utf-8")


def test_an_incomplete_capture_is_resumed_and_one_of_another_design_is_not_used(toy_set, monkeypatch, no_study_figures):
    (rows, images), runs, proved = toy_images(), [], [69]

    def capture(sequence, dataset, bench, run, **_):
        runs.append(run)
        return SimpleNamespace(complete=proved[0] == 70, counts="")

    def process_run(run, out, **_):
        record = LabRecord(run=str(run), sequence="fast", state="obscured", dmd_mode="video", source_px=32)
        shutil.rmtree(out, ignore_errors=True)
        save_set(out, rows[: proved[0]], images[: proved[0]] / 2, kind="lab", lab=record)

    bench = load_bench("lab").model_copy(update={"image_px": 32, "design": None})
    for name, fake in (("capture", capture), ("process_run", process_run), ("load_bench", lambda _: bench)):
        monkeypatch.setattr(f"labcapture.learning.studies.lab.{name}", fake)
    text = "design: example\nclassifier: {backbone: tiny, epochs: 0}\ncodesign:\nreconstruct:\ndefocus_px: []\n"
    file, lab = write_study(Path(), text + "lab: {bench: lab, reference: false}"), Path("out/sets/lab")
    with pytest.raises(LabError, match="is incomplete"):
        run_study(file, "out", dataset=toy_set)
    process_run(runs[0], lab)  # as version 1 did, which then trained on it
    train_classifier(lab, "out/models/lab-person", ClassifierSettings(**TINY, epochs=0))
    proved[0] = 70
    run_study(file, "out", dataset=toy_set)
    assert json.loads(Path("out/models/lab-person/metrics.json").read_bytes())["test_images"] == 14

    captures = LabCapture(
        load_study(file).lab, open_set(toy_set), Path("out/design.yaml"), Path("out/runs"), False, None, Watcher()
    )
    captures.complete(lab, reference=False)
    assert runs == [runs[0]] * 2
    save_design("out/design.yaml", defocus_design(load_design("example"), 8))
    captures.complete(lab, reference=False)
    assert runs[2] != runs[0]


def test_two_studies_in_one_folder_get_the_same_simulated_captures_and_a_moved_one_keeps_its_own():
    Path("bench.yaml").write_text("name: small\nimage_px: 64\ncamera: {trigger_line: Line2}\nsimulated: {seed: 1}")
    save_design("design.yaml", load_design("example"))
    build_sample_set("photos", 8, size_px=64)

    def captured(out):
        lab = LabSection(bench="bench.yaml", sequence="fast")
        with open_set("photos") as source:
            captures = LabCapture(lab, source, Path("design.yaml"), Path(out, "runs"), False, None, Watcher())
            captures.complete(Path(out, "lab"), reference=False)
        return np.load(f"{out}/lab/images.npy")

    np.testing.assert_array_equal(captured("first"), captured("second"))
    Path("second").rename("moved")
    captured("moved")
    assert len(list(Path("moved/runs").iterdir())) == 1
