"""Where a model and its weights come from, and what a bad file gets."""

import os

import numpy as np
import onnx
import pytest
from onnx_text import model
from running import normal

import fusion_kernels as fk

WEIGHTS = normal(40, 48)


def layer():
    return model("layer (float[2, 40] x) => (float[2, 48] y) { y = MatMul(x, w) }", w=WEIGHTS)


def weights_of(graph):
    (array,) = graph.constants.values()
    return array


def saved_with_external_data(folder, **entries):
    """The weights are in `data.bin`, both in the model's folder and beside that."""
    proto, path = layer(), folder / "model" / "layer.onnx"
    path.parent.mkdir()
    for place in (folder, path.parent):
        (place / "data.bin").write_bytes(WEIGHTS.tobytes())
    (tensor,) = proto.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = tensor.EXTERNAL
    for key, value in ({"location": "data.bin"} | entries).items():
        tensor.external_data.add(key=key, value=value)
    path.write_bytes(proto.SerializeToString())
    return path


def test_a_path_bytes_and_a_proto_give_the_same_graph(tmp_path):
    onnx.save(layer(), path := tmp_path / "layer.onnx")
    for source in (path, str(path), path.read_bytes(), layer()):
        graph = fk.from_onnx(source)
        assert (graph.name, graph.kernels) == ("layer", ("matmul_1",))
        np.testing.assert_array_equal(weights_of(graph), WEIGHTS)


def test_external_data_as_onnx_writes_it(tmp_path, monkeypatch):
    proto = model(
        "two (float[2, 40] x) => (float[2, 48] y) { p = MatMul(x, w) y = Add(p, b) }", w=WEIGHTS, b=normal(48)
    )
    (tmp_path / "weights").mkdir()
    onnx.save(
        proto, tmp_path / "two.onnx", save_as_external_data=True, location="weights/all", size_threshold=0
    )
    (tmp_path / "linked").symlink_to(tmp_path)
    monkeypatch.chdir(tmp_path)
    for path in ("two.onnx", tmp_path / "linked" / "two.onnx"):
        bias, weights = sorted(fk.from_onnx(path).constants.values(), key=np.size)
        np.testing.assert_array_equal(weights, WEIGHTS)
        np.testing.assert_array_equal(bias.ravel(), normal(48))


@pytest.mark.parametrize("location", ["../data.bin", "..\\data.bin", "{}/data.bin", "C:data.bin", "", "a\0b"])
def test_external_data_elsewhere_is_refused(tmp_path, location):
    with pytest.raises(fk.ModelError, match="only from the model's own folder"):
        fk.from_onnx(saved_with_external_data(tmp_path, location=location.format(tmp_path)))


@pytest.mark.parametrize(("location", "target"), [("link", "../data.bin"), ("link/data.bin", "..")])
def test_a_link_cannot_leave_the_folder(tmp_path, location, target):
    path = saved_with_external_data(tmp_path, location=location)
    (path.parent / "link").symlink_to(target)
    with pytest.raises(fk.ModelError, match="a link that leaves the model's folder"):
        fk.from_onnx(path)


def test_a_link_within_the_folder_is_followed(tmp_path):
    path = saved_with_external_data(tmp_path, location="link")
    (path.parent / "link").symlink_to("data.bin")
    np.testing.assert_array_equal(weights_of(fk.from_onnx(path)), WEIGHTS)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "lost.bin"}, "'lost.bin', which cannot be read: No such file"),
        ({"location": "pipe"}, "'pipe', which is not a file"),
        ({"offset": "8"}, "bad tensor 'w'.* truncated"),
        ({"offset": "-8"}, "bad tensor 'w'"),
        ({"offset": "many"}, "bad tensor 'w'"),
        ({"length": "8"}, "needs 7,680 bytes, and there are 8"),
    ],
)
def test_bad_external_data(tmp_path, entries, message):
    path = saved_with_external_data(tmp_path, **entries)
    os.mkfifo(path.parent / "pipe")
    with pytest.raises(fk.ModelError, match=message):
        fk.from_onnx(path)


def test_a_model_without_a_folder_reads_no_file(tmp_path, monkeypatch):
    path = saved_with_external_data(tmp_path)
    monkeypatch.chdir(path.parent)
    with pytest.raises(fk.ModelError, match="has no folder"):
        fk.from_onnx(path.read_bytes())


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "bad.onnx is corrupt.*it is empty"),
        (layer().SerializeToString()[:-4000], "bad.onnx is corrupt.*truncated"),
        (b"<!DOCTYPE html><title>404</title>", "bad.onnx is corrupt, or is not an ONNX model"),
        (b"PK\x03\x04" + bytes(100), "bad.onnx is corrupt, or is not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS pointer"),
    ],
    ids=["empty", "truncated", "page", "archive", "pointer"],
)
def test_a_corrupt_file(tmp_path, contents, message):
    (tmp_path / "bad.onnx").write_bytes(contents)
    with pytest.raises(fk.ModelError, match=message):
        fk.from_onnx(tmp_path / "bad.onnx")


def test_what_is_no_model(tmp_path):
    for source, message in [
        (tmp_path / "lost.onnx", "No such file"),
        (tmp_path, "is not a file"),
        (3, "not a int"),
    ]:
        with pytest.raises(fk.ModelError, match=message):
            fk.from_onnx(source)


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with open(tmp_path / "huge.onnx", "wb") as file:
        file.truncate(2**31)
    with pytest.raises(fk.ModelError, match="as external data"):
        fk.from_onnx(tmp_path / "huge.onnx")


@pytest.mark.parametrize("trials", [400, pytest.param(20_000, marks=pytest.mark.thorough)])
def test_a_damaged_model_imports_or_gets_our_error(trials):
    text = """net (float[1, 2, 4, 4] x, int64[3] i) => (float[3, 8] y) {
        c = Conv <pads = [1, 1, 1, 1], group = 1> (x, w)
        p = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (c)
        s = Constant <value = int64[2] {-1, 8}> ()
        r = Reshape(p, s)
        t = Transpose <perm = [1, 0]> (r)
        e = Expand(t, big)
        g = Gather <axis = 0> (e, i)
        h = Cast <to = 1> (g)
        y = Softmax <axis = -1> (h)
    }"""
    whole = np.frombuffer(model(text, w=normal(2, 2, 3, 3), big=[8, 8]).SerializeToString(), np.uint8)
    random, refused = np.random.default_rng(0), 0
    for _ in range(trials):
        damaged = whole.copy()
        damaged[random.integers(whole.size, size=2)] = random.integers(random.choice([16, 256]), size=2)
        try:
            fk.Plan(fk.from_onnx(damaged.tobytes()))
        except fk.Error:
            refused += 1
    assert trials // 4 < refused < trials
