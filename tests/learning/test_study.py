import json
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from labcapture.data.imageset import open_set
from labcapture.data.samples import build_sample_set
from labcapture.learning.studies.file import load_study
from labcapture.learning.studies.sets import defocus_design
from labcapture.learning.study import run_study
from labcapture.optics.design import load_design
from labcapture.optics.psf import design_psf
from labcapture_hardware.base.errors import Cancelled, InputError
from labcapture_hardware.base.tables import read_table
from learning.toys import Watcher, save_set, toy_images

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


def test_a_study_resumes_adds_a_lab_later_and_draws_the_papers_figures(toy_set, tmp_path, cli):
    out, file = tmp_path / "out", write_study(tmp_path / "plan", f"{STUDY}reconstruct: {{epochs: 0, width: 4}}\n")
    with pytest.raises(Cancelled):
        run_study(file, out, dataset=str(toy_set), progress=Watcher("defocus-12-attacker: preparing"))
    finished = {path: path.stat().st_mtime_ns for path in out.rglob("metrics.json")}
    assert len(finished) == 6

    rows, images = toy_images()
    save_set(file.with_name("lab"), rows, gaussian_filter(images, (0, 3, 3)), kind="lab", simulated_bench=True)
    save_set(file.with_name("reference"), rows, images / 2, kind="lab", simulated_bench=True)
    write_study(file.parent, file.read_text(encoding="utf-8") + "lab: {set: lab, reference_set: reference}\n")
    status, printed = cli("study", file, "--dataset", toy_set, "--out", out)
    assert status == 0
    assert "Simulated bench" in printed
    assert all(path.stat().st_mtime_ns == written for path, written in finished.items())

    conditions = json.loads((out / "summary.json").read_bytes())["conditions"]
    assert len(conditions) == 8
    assert (conditions["lab"]["paper_ap"], conditions["lab"]["paper_accuracy"]) == (0.67, 0.175)
    for name in FIGURES:
        assert "simulated bench" in "".join(ElementTree.parse(out / f"figures/fig{name}.svg").getroot().itertext())
        assert (out / f"figures/fig{name}.csv").read_bytes().count(b"\n") > 2
    drawn = read_table(out / "figures/fig4a.csv", key_column="condition")
    for name, ap in zip(drawn.texts("condition")[:-1], drawn.numbers("ap"), strict=False):
        assert ap == json.loads((out / f"models/{name}-person/metrics.json").read_bytes())["ap"]
    assert "<b>toy" not in (out / "report.html").read_text(encoding="utf-8")
    assert "Rehearsal" in (out / "report.html").read_text(encoding="utf-8")

    write_study(file.parent, file.read_text(encoding="utf-8").replace("epochs: 1", "epochs: 2"))
    with pytest.raises(InputError, match="differs in: codesign"):
        run_study(file, out, dataset=toy_set)


def test_a_colour_study_evaluates_a_given_design(tmp_path):
    colour = save_set(tmp_path / "colour", *toy_images(colour=True))
    (tmp_path / "mine.yaml").write_text(
        "profiles: [{amplitude: 0.3}, {amplitude: 0.3}, {amplitude: 0.3}]", encoding="utf-8"
    )
    text = "dataset: colour\ndesign: mine.yaml\nclassifier: {backbone: tiny, epochs: 0}\ncodesign:\nreconstruct:\n"
    found = run_study(str(write_study(tmp_path, text + "defocus_px: []")), "out")
    assert list(found["conditions"]) == ["unobscured", "simulated"]
    assert found["conditions"]["simulated"]["paper_ap"] == 0.859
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
        ("design: absent.yaml", "no design file"),
    ],
)
def test_a_study_that_cannot_finish_is_refused_before_it_trains(toy_set, tmp_path, cli, text, cause):
    rows, images = toy_images()
    save_set(tmp_path / "partial", rows[1:], images[1:])
    save_set(tmp_path / "resplit", [row | {"split": "train"} for row in rows], images)
    status, printed = cli("study", write_study(tmp_path, text), "--dataset", toy_set, "--out", "out")
    assert status == 2
    assert cause in printed
    assert not (tmp_path / "out").exists()


def test_the_shipped_studies_load():
    assert load_study("paper").classifier.backbone == "resnet50"
    assert load_study("small").lab.bench == "simulated"


def test_the_simulated_bench_is_given_the_design_and_captures_both_states(tmp_path):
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
