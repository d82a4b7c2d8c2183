"""A data set whose names would run or break, if they were not kept as text."""

from PIL import Image

from scenes import coco_scene, save

NAMES = [
    "</script><script>window.broken=1</script>",
    "$\\frac{$ & <b>x</b>",
    "=1+1|*a*",
    "_猫\x1b[2J{{7*7}}",
]
SHOWN = [name.replace("\x1b", "\\x1b") for name in NAMES]
FILE = "<img src=x onerror=window.broken=1>$a$ #?%20{}.jpg"


def save_hostile(folder, seed=0):
    """Seed 0 has scores of one digit, which fall exactly on round thresholds."""
    dataset, results = coco_scene(seed)
    for category, name in zip(dataset["categories"], NAMES, strict=True):
        category["name"] = name
    (folder / "photos").mkdir()
    for image in dataset["images"]:
        image["file_name"] = FILE.format(image["id"])
        Image.new("RGB", (320, 320), "teal").save(folder / "photos" / image["file_name"])
    return save(folder, dataset, results)
