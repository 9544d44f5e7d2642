from pathlib import Path

import numpy as np
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QInputDialog

import labcapture.api as lc
from labcapture.data.images import write_png


def test_a_set_is_built_with_labels_browsed_and_cut_to_a_subset(person, choose_file, monkeypatch):
    Path("faces").mkdir()
    for n in range(6):
        write_png(Path(f"faces/{n}.png"), np.full((8, 8), 40 * n, np.uint8))
    Path("table.csv").write_text("file,who,Smiling\n" + "".join(f"{n}.png,p{n},{n % 2}\n" for n in range(6)))
    choose_file("faces")
    monkeypatch.setattr("PyQt6.QtWidgets.QFileDialog.getOpenFileNames", lambda *_: (["table.csv"], ""))
    page = person.open().capture
    page.show_requested.emit()
    card = page.dataset
    next(action for action in card.build.menu().actions() if "label tables" in action.text()).trigger()
    person.until(lambda: card.findChild(QInputDialog))
    dialog = card.findChild(QInputDialog)
    assert dialog.comboBoxItems()[1:] == ["who", "Smiling"]
    dialog.setTextValue("Smiling")
    dialog.accept()
    person.wait()
    person.click(card.browse)
    person.until(lambda: card.browser and len(card.browser.grid.images.icons) == 6)
    browser, model = card.browser, card.browser.grid.images
    assert not browser.save.isEnabled()

    browser.column.setCurrentText("Smiling")
    browser.values.item(1).setCheckState(Qt.CheckState.Checked)
    person.until(lambda: model.rows == [1, 3, 5] and "who: p1" in browser.cells.text())
    assert model.data(model.index(1)).startswith("3\n1, ")
    assert model.icons[3].pixmap(8).toImage().pixelColor(4, 4).red() == 120
    assert browser.picture.image.pixelColor(4, 4).red() == 40
    person.click(browser.save)
    person.wait()
    assert Path(card.picker.value) == Path("datasets/faces-subset")
    with lc.open_set(card.picker.value) as subset:
        assert (subset.columns["who"], subset.labels) == (["p1", "p3", "p5"], ["1"] * 3)
