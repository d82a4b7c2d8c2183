"""The report in real browsers, from a file, with real clicks."""

from collections import Counter

import numpy as np
import pytest
from PIL import Image

import detkit
from browsers import PROGRAMS, READY, launch
from detkit import Detections, GroundTruth
from detkit.evaluation.outcomes import KINDS, REASONS
from hostile import FILE, SHOWN, save_hostile
from worlds import World

pytestmark = pytest.mark.peers
DESKTOP, PHONE = 1280, 360


@pytest.fixture(scope="module", params=PROGRAMS)
def browser(request):
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        browser = launch(driver, request.param)
        if browser is None:
            pytest.skip(f"there is no {request.param} on the PATH")
        yield browser
        browser.close()


@pytest.fixture
def show(browser, tmp_path):
    """Open a.html. Whatever a test then does must raise no error, and ask for no network."""
    context, troubles = browser.new_context(), []

    def on_request(request):
        if not request.url.startswith(("data:", tmp_path.as_uri())):
            troubles.append(request.url)

    def open_page(address="", width=DESKTOP):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 700})
        page.set_default_timeout(10_000)
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(error.message))
        page.on("request", on_request)
        page.goto((tmp_path / "a.html").as_uri() + address)
        page.wait_for_selector(READY)
        return page

    yield open_page
    assert [page.evaluate("window.broken") for page in context.pages] == [None] * len(context.pages)
    context.close()
    assert troubles == []


@pytest.fixture
def result(cli, tmp_path):
    paths = save_hostile(tmp_path)
    result = detkit.evaluate(*paths)
    (tmp_path / "s.csv").write_text("image,slice\n" + f"{result.image_ids[1]},<b>night\n")
    options = "--photos", tmp_path / "photos", "--iou", 0.62, "--slices", tmp_path / "s.csv"
    assert cli("eval", *paths, "--report", tmp_path / "a.html", *options).status == 0
    return result


def cells(page, table):
    rows = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.eval_on_selector_all(f"{table} tbody tr", rows)


def number(text):
    return int(text.replace(",", "") or 0)


def counts(page):
    return detkit.Counts(*(number(page.inner_text(f"#{name}")) for name in ("tp", "fp", "fn")))


def type_score(page, score):
    page.fill("#score", str(score))
    page.press("#score", "Enter")


def selected(page):
    return number(page.inner_text("#gallery-count").split()[0])


def check_numbers(page, result, iou, score):
    rows, expected = result.rows(iou, score), result.counts(iou, score)
    errors = Counter(rows["error"].tolist())
    assert counts(page) == expected
    assert page.inner_text("#f1") == f"{expected.f1:.3f}"
    assert [number(row[1]) for row in cells(page, "#reasons")] == [errors[key] for key in REASONS]
    assert [number(row[1]) for row in cells(page, "#kinds")] == [errors[key] for key in KINDS]
    assert [list(map(number, row[1:4])) for row in cells(page, "#sizes")] == [
        [each.tp, each.fn, each.fp] for each in result.counts_per_size(iou, score).values()
    ]
    table = detkit.detection_confusion(result, iou, score).table
    used = np.append(table.sum(axis=0)[:-1] + table.sum(axis=1)[:-1] > 0, True)
    shown = [list(map(number, row[1:])) for row in cells(page, "#confusion")]
    assert shown == table[used][:, used].tolist()


def test_its_numbers_are_the_commands_at_every_threshold(show, result):
    page = show()
    assert f"AP {result.metrics['AP']:.3f}" in page.inner_text("#verdict")
    assert f"{result.counts(0.62).recall:.0%} of the objects" in page.inner_text("#verdict")
    assert "--iou 0.62 --photos photos" in page.inner_text("#options")
    assert sorted(row[0] for row in cells(page, "#classes")) == sorted(SHOWN)
    for score in (0, 0.1, 0.3, 0.57, 0.7):
        type_score(page, score)
        check_numbers(page, result, 0.62, score)
    assert counts(show(page.url[page.url.index("#") :])) == result.counts(0.62, 0.7)


@pytest.mark.parametrize("protocol", ["coco", "voc12", "ultralytics"])
def test_crowded_mix_ups_and_float32_scores(show, tmp_path, protocol):
    rng = np.random.default_rng(0)
    boxes = rng.integers(3, size=(900, 4)) * 10 + [0, 0, 60, 60]  # with many equal IoUs
    classes, images = rng.integers(6, size=(2, 900))
    scores = rng.random(700).round(1).astype(np.float32)
    truth = GroundTruth(boxes[:200], classes[:200], images[:200], ignore=rng.random(200) < 0.1)
    found = Detections(boxes[200:], scores, classes[200:], images[200:])
    result = detkit.evaluate(truth, found, protocol, check_conventions=False)
    cuts = {0: 0.6, 1: None, "*": 0.8}
    detkit.write_report(result, tmp_path / "a.html", 0.7, cuts)
    check_numbers(page := show(), result, 0.7, cuts)
    for score in (0.1, 0.6, 0.8):
        type_score(page, score)
        check_numbers(page, result, 0.7, score)


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_a_count_leads_to_its_crops_and_a_crop_to_its_photo(show, result, width):
    page = show(width=width)
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("#classes td").nth(1).bounding_box()["x"] < width - 40
    for part in ("counts", "reasons", "kinds", "sizes", "confusion", "slices td", "classes td"):
        link = page.locator(f"#{part} a").last
        count = number(link.inner_text())
        link.click()
        assert selected(page) == count
        assert page.locator("#gallery li").count() == min(count, 24)
    page.click("#fp a")
    page.click("#gallery a")
    assert page.inner_text("#viewer-title").startswith(FILE[:30])
    assert "wrong: " in page.inner_text("#boxes [aria-current=true]")
    shape = page.locator("#stage .fp").first
    before = shape.bounding_box()
    page.mouse.click(before["x"] + before["width"] / 2, before["y"] + before["height"] / 2)
    assert "wrong: " in page.inner_text("#tip")
    page.click("#zoom-in")
    assert shape.bounding_box()["width"] > 1.3 * before["width"]
    page.check("[name=found]")
    assert page.locator("#stage .found").count() > 0
    page.click("#close")
    page.wait_for_function("!location.hash.includes('photo')")


def test_every_link_to_the_gallery_selects_its_count(show, result):
    """Too many to click, so the script follows them."""
    follow = """() => [...document.querySelectorAll("a[data-jump=gallery-heading]")]
        .filter(link => /^[\\d,]+$/.test(link.textContent))
        .map(link => {
            link.click();
            return [link.textContent, document.getElementById("gallery-count").textContent];
        })"""
    pairs = show().evaluate(follow)
    assert len(pairs) > 40
    assert [shown.split()[0] for _, shown in pairs] == [count for count, _ in pairs]


def test_the_threshold_steps_through_the_scores_and_meets_targets(show, tmp_path):
    result = World(images=40).sample(np.random.default_rng(0))
    squeezed = result.found.replace(scores=0.99 + result.found.scores / 100)
    result = detkit.evaluate(result.truth, squeezed, check_conventions=False)
    detkit.write_report(result, tmp_path / "a.html")
    page, curve = show(), result.curve()

    def check(expected):
        assert counts(page) == expected == result.counts(0.5, float(page.input_value("#score")))

    page.click("#best-f1")
    check(result.best_f1()[1])
    page.click("#lower")
    check(curve.cut_at(curve.f1.argmax() + 1)[1])
    page.fill("#target", "0,8")
    page.press("#target", "Enter")
    check(curve.cut_at((curve.recall * (curve.precision >= 0.8)).argmax())[1])
    page.select_option("#target-rate", "recall")
    page.press("#target", "Enter")
    check(curve.cut_at((curve.precision * (curve.recall >= 0.8)).argmax())[1])
    page.press("#slider", "End")
    check(detkit.Counts(0, 0, len(result.truth)))
    type_score(page, "high")
    assert "must be a number" in page.inner_text("#target-note")


def test_classes_are_searched_sorted_and_all_printed(show, tmp_path):
    result = World(images=300, classes=50).sample(np.random.default_rng(0))
    names = [f"Café {each}" for each in range(50)]
    result = detkit.evaluate(result.truth.replace(class_names=names), result.found)
    detkit.write_report(result, tmp_path / "a.html")
    page = show()
    assert len(cells(page, "#classes")) == 30
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert len(cells(page, "#classes")) == 50
    page.fill("#class-search", "cafe 1")
    page.click("#classes th:nth-child(3) button")
    values = [row[2] for row in cells(page, "#classes")]
    assert values == sorted(f"{result.per_class[key]['AP']:.3f}" for key in [1, *range(10, 20)])
    page.fill("#class-least", "100")
    assert [row[0] for row in cells(page, "#classes")] == ["Café 1"]
    unnamed = """[...document.querySelectorAll("input, select, button")]
        .filter(each => !each.ariaLabel && !each.labels.length && !each.textContent).length"""
    assert page.evaluate(unnamed) == 0


def test_the_gallery_sorts_more_than_it_samples(show, tmp_path):
    result = World(images=1000).sample(np.random.default_rng(0))
    detkit.write_report(result, tmp_path / "a.html", 0.5, 0)
    page = show("#show=fp")
    scores = np.sort(result.found.scores[result.matching(0.5, 0).fp])
    for order, expected in (("low-score", scores), ("", scores[::-1])):
        page.select_option("[name=sort]", order)
        page.click("#more")
        shown = [
            float(text.split()[1]) for text in page.locator("#gallery strong").all_inner_texts()
        ]
        assert shown == pytest.approx(expected[:48], rel=0.01)


def test_models_side_by_side(show, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    truth, a, b = World(images=60, classes=3).rivals(np.random.default_rng(0))
    models = {"old.json": a, "new.json": b, "blind.json": a[a.image_ids % 2 == 0]}
    detkit.write_truth(truth, "truth.json")
    for name, found in models.items():
        detkit.write_detections(found, name)
    outcome = cli("compare", "truth.json", *models, "--report", "a.html", "--max-drop", 0.2)
    assert (outcome.status, outcome.err.count("Failed: blind.json")) == (1, 1)
    page = show()
    assert "blind.json is worse than old.json" in page.locator(".comparison").last.inner_text()
    assert page.locator("#curves svg").first.locator(".line").count() == 3
    old, new, blind = (detkit.evaluate(truth, each).matching().fn for each in models.values())
    assert [row[2:4] for row in cells(page, "#models")[1:]] == [
        [str((each & ~old).sum()), str((old & ~each).sum())] for each in (new, blind)
    ]
    page.locator("#models tr").last.locator("td a").first.click()
    assert (selected(page), counts(page).fn) == ((blind & ~old).sum(), blind.sum())


def test_what_is_left_out_is_said_and_never_counted_wrongly(show, tmp_path, monkeypatch):
    monkeypatch.setattr("detkit.report.page.MOST_DETECTIONS", 100)
    result = World(images=40, classes=2).sample(np.random.default_rng(0))
    detkit.write_report(result, tmp_path / "a.html", 0.5, 0.4)
    check_numbers(page := show(), result, 0.5, 0.4)
    assert "this page leaves out" in page.locator(".note").last.inner_text()
    type_score(page, 0)
    floor = float(page.input_value("#score"))
    assert 0.3 < floor <= 0.4
    check_numbers(page, result, 0.5, floor)


@pytest.mark.parametrize(("link", "kind"), [(False, "JPEG"), (True, "JPEG"), (True, "WEBP")])
def test_a_turned_photo_lies_under_its_boxes(show, tmp_path, link, kind):
    upright, exif = Image.new("RGB", (100, 200), "black"), Image.Exif()
    upright.paste("lime", (10, 120, 60, 190))
    exif[274] = 6
    (tmp_path / "photos").mkdir()
    upright.rotate(90, expand=True).save(tmp_path / "photos" / FILE.format(0), kind, exif=exif)
    fractions = {"image_shapes": (1, 1), "image_names": {0: FILE.format(0)}}
    result = detkit.evaluate(GroundTruth([[0.1, 0.6, 0.6, 0.95]], **fractions), Detections([], []))
    detkit.write_report(result, tmp_path / "a.html", photos=tmp_path / "photos", link_photos=link)
    assert ("image/jpeg" in (tmp_path / "a.html").read_text("utf-8")) != (link and kind == "JPEG")
    page = show("#photo=0")
    page.screenshot(path=tmp_path / "seen.png", clip=page.locator("#stage .shape").bounding_box())
    red, green, _ = np.asarray(Image.open(tmp_path / "seen.png").convert("RGB")).T
    is_green = (green > 200) & (red < 60)
    assert is_green[16:-16, 16:-16].all()  # within the box's line, and not beyond it
    assert not is_green[[0, -1]].any()
    assert not is_green[:, [0, -1]].any()


@pytest.mark.parametrize("iou_type", ["segm", "obb", "keypoints"])
def test_shapes_are_drawn_where_they_are(show, tmp_path, iou_type):
    mask = np.zeros((1, 50, 80), bool)
    mask[0, 10:40, 20:70] = np.tri(30, 50, 20, bool)
    points = np.resize([[20, 25], [45, 10], [70, 25], [45, 40]], (1, 17, 2))
    shape, drawn = {
        "segm": ({"masks": mask}, ".mask"),
        "obb": ({"polygons": points[:, :4]}, "polygon"),
        "keypoints": ({"keypoints": points}, ".points"),
    }[iou_type]
    result = detkit.evaluate(
        GroundTruth(None, **shape), Detections(None, [1], **shape), iou_type=iou_type
    )
    detkit.write_report(result, tmp_path / "a.html")
    extent = "each => ['x', 'y', 'width', 'height'].map(key => each.getBBox()[key])"
    extents = show("#show=tp").eval_on_selector_all(
        f"#gallery {drawn}", f"all => all.map({extent})"
    )
    assert np.round(extents).tolist() == [[20, 10, 50, 30]] * 2


def test_pages_of_nothing_of_a_bad_address_and_of_the_demo(show, cli, tmp_path):
    box = [[0, 0, 9, 9]]
    for truth, found in [
        (GroundTruth([]), Detections([], [])),
        (GroundTruth(box), Detections([], [])),
        (GroundTruth([]), Detections(box, [-7.5])),
    ]:
        detkit.write_report(detkit.evaluate(truth, found), tmp_path / "a.html")
        page = show("#score=x&class=9&show=constructor&sort=toString&photo=7&box=-9&model=3")
        assert ("no AP" in page.inner_text("#verdict")) == (not len(truth))
        page.click("#lower")
    demo = cli("demo", "--report", tmp_path / "a.html", "--json").json
    page = show("#show=labels")
    assert counts(page).fn == demo["counts"]["fn"]
    assert page.locator("#gallery image").count() == min(selected(page), 24)


def test_the_page_of_a_label_check(browser, tmp_path):
    truth = GroundTruth([[0, 0, 9, 9]] * 2, class_names=[SHOWN[0]])
    detkit.write_check_report(detkit.check(truth), tmp_path / "a.html")
    page = browser.new_page(viewport={"width": PHONE, "height": 700})
    page.goto((tmp_path / "a.html").as_uri())
    assert "duplicate" in page.inner_text("body")
    assert SHOWN[0] in page.inner_text("body")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth && !window.broken")
    page.close()
