"""`diabolo predict`, as a user runs it."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from data_pipelines.formats.own.json_lines import read_lines
from data_pipelines.media import videos
from diabolo_jax import Detector
from diabolo_jax.cli import demo
from diabolo_jax.cli.drawing import Drawing
from diabolo_jax.main import main
from diabolo_jax.video.overlay import Overlay
from diabolo_jax.visualization.output_folder import OutputFolder
from diabolo_jax.visualization.video_writer import VideoWriter
from tests.data_pipelines.made_up import encode
from tests.disks import room_for
from tests.media import MODEL, detector, difference, png_that_claims, scene_photo, write_video

TIMES = [0, 33, 66, 200, 210, 800, 833, 900]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Detector, "load", lambda model, **_options: detector())


@pytest.fixture
def predict(capfd):
    def run(*arguments, status=0):
        assert main(["predict", str(MODEL), *map(str, arguments)]) == status
        printed = capfd.readouterr()
        return [json.loads(line) for line in printed.out.splitlines()], printed.err

    return run


def save(*names):
    for seed, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        scene_photo(seed=seed).save(name)


def contents(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_line_for_each_photo_in_the_stated_form(predict):
    save("in/b.jpg", "in/sub/é a.PNG", "in/.hidden.jpg", "in/a.png")
    Path("in/notes.txt").touch()
    Path("in/sub/loop").symlink_to("..")
    lines, _ = predict("in", "in/a.png")
    assert [line["image"] for line in lines] == ["in/a.png", "in/b.jpg", "in/sub/é a.PNG"]
    assert list(lines[0]) == ["image", "width", "height", "instances", "interactions"]
    assert list(lines[0]["instances"][0]) == ["box", "label", "score"]
    assert list(lines[0]["interactions"][0]) == ["subject", "verb", "target", "instrument", "score"]
    assert lines[0] == detector()("in/a.png").to_json()


def test_the_threshold_applies_to_instances_and_interactions(predict):
    save("a.png")
    for kind in ("instances", "interactions"):
        low, high = (predict("a.png", f"--threshold={x}")[0][0][kind] for x in (0.01, 0.8))
        assert len(low) > len(high) > 0
        assert min(each["score"] for each in high) >= 0.8


def test_bad_files_are_named_and_the_rest_is_done(predict):
    save("in/a.png", "in/z.png")
    bad = {
        "cut.jpg": encode(scene_photo(), "JPEG")[:1500],
        "empty.jpg": b"",
        "bomb.png": png_that_claims(100_000, 100_000),
        "text.mp4": b"text",
    }
    for name, content in bad.items():
        Path("in", name).write_bytes(content)
    Path("in/link.jpg").symlink_to("nowhere")
    lines, said = predict("in", "absent\x1b.jpg", "--draw=out", status=1)
    assert [line["image"] for line in lines] == ["in/a.png", "in/z.png"]
    assert all(name in said for name in [*bad, "link.jpg", "absent?.jpg", "120 megapixels"])
    assert len(contents("out")) == 2


def test_the_output_is_a_label_file_wherever_it_lies(predict):
    save("in/é.png")
    Path("deep/er").mkdir(parents=True)
    Path("link").symlink_to("deep/er")
    assert predict("in", "--output=link/new/a.jsonl")[0] == []
    (entry,) = read_lines(Path("link/new/a.jsonl"), Path("link/new"))
    assert entry.photo.samefile("in/é.png") and entry.line.interactions


@pytest.mark.parametrize("output", ["a.png", "soft", "hard", "boxes.json", "unrelated.jpg", "."])
def test_the_output_never_takes_an_inputs_place(predict, output):
    save("a.png", "unrelated.jpg")
    Path("soft").symlink_to("a.png")
    Path("hard").hardlink_to("a.png")
    Path("boxes.json").write_text("[]")
    before = contents()
    assert (
        output
        in predict("a.png", "--boxes=boxes.json", f"--output={output}", "--overwrite", status=1)[1]
    )
    assert contents() == before


def test_a_run_without_results_leaves_an_old_output(predict):
    Path("a.jpg").touch()
    Path("out.jsonl").write_text("old")
    assert "a.jpg" in predict("a.jpg", "--output=out.jsonl", "--overwrite", status=1)[1]
    assert Path("out.jsonl").read_text() == "old"


def test_drawing_among_the_inputs_harms_none_and_can_be_repeated(predict):
    save("in/a.jpg", "in/a.png", "in/a.drawn.jpg", "in/b.jpg")
    write_video(Path("in/a.mp4"), [scene_photo()] * 2)
    Path("in/b.drawn.jpg").symlink_to("b.jpg")
    before = contents()
    first, _ = predict("in", "--draw=in")
    after = contents()
    assert before.items() < after.items() and len(after) == 2 * len(before) + 1
    assert predict("in", "--draw=in")[0] == predict(*sorted(after), "--draw=in")[0] == first
    assert contents() == after


def test_inputs_of_one_name_keep_their_own_pictures_even_across_runs(predict):
    save("day1/a.jpg", "day2/a.jpg")
    predict("day1", "day2/a.jpg", "--draw=both")
    assert sorted(contents("both")) == ["both/day1/a.drawn.jpg", "both/day2/a.drawn.jpg"]
    for day in ("day1", "day2", "day1"):
        predict(day, "--draw=out")
    assert sorted(contents("out").values()) == sorted(contents("both").values())


def test_a_phone_video_is_read_and_drawn_upright_and_on_time(predict):
    upright = scene_photo((403, 501))
    write_video(Path("a.MOV"), [upright.rotate(90, expand=True)] * 8, TIMES, rotation=-90)
    lines, _ = predict("a.MOV", "--draw=out")
    assert [(x["frame"], x["time"]) for x in lines] == [(n, t / 1000) for n, t in enumerate(TIMES)]
    assert (lines[0]["width"], lines[0]["height"]) == upright.size
    expected = detector()(upright).instances[0]
    assert pytest.approx(expected.box, abs=3) in [each["box"] for each in lines[0]["instances"]]
    with av.open("out/a.drawn.mp4") as container:
        frames, codec = list(container.decode(video=0)), container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt, frames[0].rotation) == ("h264", "yuv420p", 0)
        assert container.duration / av.time_base == pytest.approx(0.967, abs=0.002)
    assert [frame.time for frame in frames] == pytest.approx(np.divide(TIMES, 1000))
    first = next(stream := detector().stream("a.MOV"))
    drawn = Overlay(("person",)).draw(first.photo(), 0, 0, first.ongoing())
    stream.close()
    assert difference(frames[0].to_image().crop((0, 0, *upright.size)), drawn) < 4
    thinned, _ = predict("a.MOV", "--every=3")
    assert thinned == lines[::3]


def test_a_cut_off_video_is_done_as_far_as_it_goes(predict):
    save("z.png")
    path = write_video(Path("a.mp4"), [scene_photo(seed=seed) for seed in range(12)])
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (*frames, photo), said = predict("a.mp4", "z.png", "--draw=out", status=1)
    assert 2 < len(frames) < 12 and photo["image"] == "z.png"
    assert "a.mp4: it is cut off" in said
    with av.open("out/a.drawn.mp4") as container:
        assert len(list(container.decode(video=0))) == len(frames)


@pytest.mark.parametrize("form", ["jsonl", "label-studio"])
def test_saved_frames_are_photos_in_their_videos_group(predict, form):
    write_video(Path("a.mp4"), [scene_photo(seed=seed) for seed in range(4)])
    flags = "--every=2", "--output=out/a.json", "--frames=out/frames", "--overwrite"
    for _ in range(2):
        predict(".", *flags, f"--format={form}")
    assert len(contents("out/frames")) == 2
    if form == "jsonl":
        _, entry = read_lines(Path("out/a.json"), Path("out"))
        assert (entry.line.group, entry.line.frame) == ("../a.mp4", 2)
        assert difference(Image.open(entry.photo), scene_photo(seed=2)) < 3
    else:
        _, task = json.loads(Path("out/a.json").read_text())
        assert task["data"]["image"].endswith("frames/a.000002.frame.jpg")
        assert task["data"]["group"] == "../a.mp4"
        assert 'value="kick"' in Path("out/a.xml").read_text()


def test_frames_stay_when_another_video_takes_the_name(predict):
    labelled = {}
    for seed in (0, 1, 0):
        write_video(Path("a.mp4"), [scene_photo(seed=seed)])
        (line,), _ = predict("a.mp4", "--frames=frames")
        assert labelled.setdefault(seed, line["image"]) == line["image"]
    for seed, frame in labelled.items():
        assert difference(Image.open(frame), scene_photo(seed=seed)) < 3


def test_two_runs_that_draw_in_one_folder_keep_both_videos(predict, monkeypatch):
    for day in ("day1", "day2"):
        Path(day).mkdir()
        write_video(Path(day, "a.mp4"), [scene_photo()] * int(day[-1]))
    finish = VideoWriter.finish

    def after_another_run(video):
        monkeypatch.setattr(VideoWriter, "finish", finish)
        predict("day2", "--draw=out")
        finish(video)

    monkeypatch.setattr(VideoWriter, "finish", after_another_run)
    predict("day1", "--draw=out")
    counts = {name: videos.count_frames(Path(name)) for name in contents("out") if "mp4" in name}
    assert counts == {"out/a.drawn.mp4": 2, "out/a-2.drawn.mp4": 1}
    assert 'src="./a-2.drawn.mp4"' in Path("out/a-2.drawn.html").read_text()


def test_what_cannot_be_drawn_is_named_and_keeps_its_line(predict):
    save(f"in/{'a' * 243}.png", f"in/{'b' * 250}.png", "in/z.png")
    Image.new("RGB", (70_000, 8)).save("in/wide.png")
    write_video(Path(f"in/{'c' * 250}.mp4"), [scene_photo()] * 2)
    lines, said = predict("in", "--draw=out", status=1)
    assert len(lines) == 6 and len(contents("out")) == 2
    assert said.count("File name too long") == 2
    assert "wide.drawn.jpg: it has a side of 70,000 pixels" in said


def stop_at(monkeypatch, frame, stop):
    add = VideoWriter.add

    def stopping(video, picture, seconds):
        if round(25 * seconds) == frame:
            stop()
        return add(video, picture, seconds)

    monkeypatch.setattr(VideoWriter, "add", stopping)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_keeps_old_files_and_the_lines_of_a_new_one(predict, monkeypatch, stop):
    write_video(Path("a.mp4"), [scene_photo()] * 4)
    predict("a.mp4", "--output=old.jsonl", "--draw=.")
    before = contents()
    stop_at(monkeypatch, 2, lambda: signal.raise_signal(stop))
    _, said = predict("a.mp4", "--output=old.jsonl", "--overwrite", "--draw=.", status=128 + stop)
    assert contents() == before
    assert "old.jsonl is not written" in said and "a.drawn.mp4 is not written" in said
    predict("a.mp4", "--output=new.jsonl", "--draw=.", status=128 + stop)
    assert Path("new.jsonl").read_bytes().splitlines() == before["old.jsonl"].splitlines()[:3]


@pytest.mark.parametrize("name", ["a.png", "a.mp4"])
def test_a_full_disk_keeps_the_old_picture(name):
    save("a.png")
    write_video(Path("a.mp4"), [scene_photo(seed=seed) for seed in range(3)])
    faults = []
    drawing = Drawing(OutputFolder(Path("out"), [Path()]), ("person",), faults.append)
    results, before = [*drawing.of(detector().stream(name))], contents("out")
    path = max(before)
    with room_for(len(before[path]) - 100):
        assert [*drawing.of(detector().stream(name))] == results
    assert contents("out") == before
    assert [f"{path}: File too large" in str(fault) for fault in faults] == [True]


def test_its_own_lines_serve_as_boxes_unless_the_size_disagrees(predict):
    save("a.png", "b.png", "c.png")
    predict("a.png", "b.png", "--output=out/boxes.jsonl")
    (first,), _ = predict("a.png")
    scene_photo((256, 256)).save("b.png")
    (again, bare), said = predict(".", "--boxes=out/boxes.jsonl", status=1)
    assert again["instances"] == first["instances"] and again["interactions"]
    assert bare["instances"] == []
    assert "b.png is 256 x 256 when upright, but its boxes are for 128 x 128" in said
    assert "no boxes for 1 of 3 inputs, such as c.png" in said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.jpg"], "absent.jpg: there is no such file"),
        (["empty"], "empty holds no photos or videos"),
        (["a.mp4", "--threshold=nan"], "from 0 to 1"),
        (["a.mp4", "--boxes=true"], "--boxes=true is no file"),
        (["a.mp4", "--draw=a.mp4"], "need a folder"),
        (["a.mp4", "--format=label-studio"], "--frames=DIR"),
        (["a.mp4", "--events=x.xlsx"], "End it in .csv or .jsonl"),
        ([MODEL.parents[1] / "scene.png", "--events=x.csv"], "Only videos have events"),
        (["a.mp4", "camera:0"], "Give it alone"),
        (["a.mp4", "--output=x.CSV"], "End it in .jsonl"),
        (["a.mp4", "--output=x.jsonl.gz"], "End it in .jsonl"),
        (["a.mp4", "--output=a.mp4/x.jsonl"], "Cannot write a.mp4/x.jsonl"),
    ],
)
def test_mistakes_are_answered_before_the_model_loads(predict, monkeypatch, arguments, message):
    Path("empty").mkdir()
    Path("a.mp4").touch()
    monkeypatch.setattr(Detector, "load", None)
    assert message in predict(*arguments, status=1)[1]


def test_it_streams_into_a_pipe_that_closes_and_imports_no_tensorflow():
    save("a.png")
    detector()("a.png")  # Fills the cache of programs.
    for number in range(100):
        Path(f"{number}.png").hardlink_to("a.png")
    arguments = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "diabolo_jax.main",
        "predict",
        MODEL,
        ".",
    ]
    with (
        Path("said").open("w") as said,
        subprocess.Popen(
            [*arguments, "--draw=out"], stdout=subprocess.PIPE, stderr=said
        ) as process,
    ):
        assert json.loads(process.stdout.readline())["image"] == "0.png"
        process.stdout.close()
    lines = Path("said").read_text().splitlines()
    assert process.returncode == 141 and len(contents("out")) == 101
    assert [line for line in lines if not line.startswith("import time:")] == []
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "jax" in imported and not {"tensorflow", "ml_collections", "pycocotools"} & imported


def test_the_demo_draws_scenes_that_predict_can_read(predict):
    demo.show_predictions(Path("run"))
    assert Image.open("run/predictions.png").height == 640
    assert len(predict("run/scenes", "--draw=run/scenes")[0]) == 3
