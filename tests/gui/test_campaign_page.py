"""The manual's campaign tutorial, by clicks."""

from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtTest import QTest

import labcapture.api as lc
from learning.toys import codes

CAMPAIGN = "name: sweep\nnote: by clicks\ncaptures: {offsets_deg: {LP2: [0, 30]}}"


def test_two_samples_and_a_sweep_of_lp2_go_from_a_file_to_an_overlay(person):
    lc.build_sample_set("small", 12, size_px=64)
    # The polarisation step cannot tell the handedness. With this seed, as on the tutorial's bench, it is right.
    window = person.open_small_bench("samples: {ring: {design: example}, soft: {design: lowpass}}", seed=2)
    page, prompt, asked = window.campaign, window.prompt, []
    person.press("Ctrl+2")
    window.calibrate.select("polarisation")
    person.click(window.calibrate.run_step)
    person.wait()

    def answer_until(condition):
        person.until(lambda: prompt.waiting or condition())
        while not condition():
            asked.append(prompt.reading.text())
            person.click(prompt.automatic)
            person.until(lambda: prompt.waiting or condition())

    person.press("Ctrl+5")
    person.click(window.simulated)
    person.click(window.rehearsal.manual)
    person.click(window.simulated)
    person.type(page.file.editor.text, CAMPAIGN)
    page.dataset.choose("small")
    person.click(page.plan)
    person.wait()
    assert page.state.text() == "Expect 5 requests, the last before capture 4 of 4."
    person.click(page.start)
    answer_until(lambda: prompt.waiting and "soft" in prompt.text.text())
    assert prompt.reading.text() == "metasurface soft"
    person.click(page.stop)
    person.wait()
    assert [row.stage for row in page.summary.captures] == ["captured", "captured", "to do", "to do"]
    assert page.start.text() == "Resume"
    person.click(page.start)
    answer_until(lambda: not page.running)
    person.wait()
    # The first calibration adds three, since it needs the reference state.
    assert [text.split()[0] for text in asked[3:]] == ["metasurface", "LP2", "LP2", "metasurface", "LP2"]
    assert page.state.text() == "4 of 4 captures done (simulated bench)."

    rows = {row.name: row for row in page.summary.captures}
    for sample in ("ring", "soft"):
        aligned, turned = rows[f"{sample}_fast_1"], rows[f"{sample}_LP2+30_fast_1"]
        assert (turned.dials_deg["LP2"] - aligned.dials_deg["LP2"]) % 360 == 30
        assert turned.scores["leak_percent"] > aligned.scores["leak_percent"] + 2
        if sample == "soft":
            assert turned.scores["effective_px"] > aligned.scores["effective_px"]
        else:  # the ring is nearly as wide as these images
            assert ("effective_px" in aligned.scores, "pairing" in codes(aligned)) == (False, True)
        compared = lc.open_comparison(Path("campaigns/sweep/comparisons", turned.name)).summary
        assert (compared.sample, compared.note, compared.dials_deg) == (sample, "by clicks", turned.dials_deg)

    by_sample = Path("campaigns/sweep/figures/scores-by-sample-or-state.csv").read_text(encoding="utf-8")
    assert "LP2 +30°,Sample or state,soft," in by_sample

    person.press("Ctrl+8")
    results, table = window.results, window.results.table
    person.until(lambda: table.shown.rows)
    person.type(results.search, "comparisons")
    table.setFocus()
    QTest.keyClick(table, Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
    person.click(results.overlay)
    person.wait()
    assert sorted(layer.result.sample for layer in results.view.overlay.layers) == ["ring", "ring", "soft", "soft"]
    for layer in results.view.overlay.layers:
        assert ("without the dial offset" in layer.psf_origin) == ("LP2" in layer.result.name)


def test_samples_are_listed_on_the_bench_page(person):
    page = person.open().bench
    for name in ("ring", "wafer 3"):
        person.click(page.form.samples.add)
        field, design = list(page.form.samples.lines.values())[-1]
        field.setText(name)
        design.choose("example" * (name == "ring"))
    person.click(page.save)
    assert lc.load_bench().samples == {"ring": lc.SampleSection(design="example"), "wafer 3": lc.SampleSection()}
