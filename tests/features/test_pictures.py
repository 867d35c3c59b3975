import numpy as np
import pytest
import timm
import torch
import torchvision
from PIL import Image

import neurosem as ns
from neurosem.features.pictures import SHORT_NAMES
from neurosem.io.media import read_picture

RESNET = "resnet18.a1_in1k"


def inputs(model, paths):
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return torch.stack([transform(Image.open(path).convert("RGB")) for path in paths])


@pytest.fixture
def pictures(shared):
    return sorted(shared.glob("metasema/images/*/Perro/*.jpg"))


@pytest.mark.parametrize(
    ("short", "name"),
    [
        ("VGG16", "vgg16.tv_in1k"),
        ("mobilenetv2", "mobilenetv2_100.ra_in1k"),
        ("densenet121", "densenet121.tv_in1k"),
    ],
)
def test_the_default_is_the_global_average_of_the_last_feature_map(pictures, short, name):
    model = timm.create_model(name, pretrained=True).eval().requires_grad_(False)
    expected = model.forward_features(inputs(model, pictures[:2])).mean((2, 3))
    np.testing.assert_allclose(
        ns.load_embedding(f"image:{short}").embed(pictures[:2]), expected, atol=1e-3
    )


def test_a_layer_before_an_in_place_relu_keeps_its_negative_values(shared):
    paths = sorted(shared.glob("imagenet/**/*.[jJ][pP]*[gG]"))[:11]
    model = timm.create_model(RESNET, pretrained=True).eval().requires_grad_(False)
    expected = model.bn1(model.conv1(inputs(model, paths))).flatten(1)
    assert expected.min() < 0
    np.testing.assert_allclose(
        ns.load_embedding(f"image:{RESNET},layer=bn1,pooling=none").embed(paths),
        expected,
        atol=1e-3,
    )


def test_the_short_names_are_pretrained_timm_models():
    assert set(SHORT_NAMES.values()) <= set(timm.list_pretrained())


def test_a_word_is_the_mean_of_its_folder(shared, pictures):
    words = ns.load_embedding(f"image:{RESNET}", folder=shared / "metasema/images")
    each = ns.load_embedding(f"image:{RESNET}").embed(pictures)
    assert len(each) == 10
    np.testing.assert_allclose(
        words.embed(["PERRO", "gato montés"]), [each.mean(axis=0), 0 * each[0]], atol=1e-6
    )


def test_torchvision_with_weights_from_a_file(pictures, tmp_path):
    torch.manual_seed(0)
    model = torchvision.models.resnet18().eval().requires_grad_(False)
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    batch = torchvision.models.ResNet18_Weights.DEFAULT.transforms()(Image.open(pictures[0]))[None]
    for layer, expected in (
        ("fc", model(batch)),
        (None, torch.nn.Sequential(*list(model.children())[:-1])(batch).flatten(1)),
    ):
        found = ns.load_embedding(
            "torchvision:resnet18", weights=tmp_path / "weights.pt", layer=layer
        ).embed(pictures[:1])
        np.testing.assert_allclose(found, expected, atol=1e-4)
    with pytest.raises(ns.InputError, match=r"weights\.pt cannot be read"):
        ns.load_embedding("image:resnet34", weights=tmp_path / "weights.pt").embed(pictures[:1])


def test_pictures_are_read_as_a_viewer_shows_them(tmp_path):
    pixels = np.full((4, 6, 3), 255, np.uint8)
    pixels[:2, :3] = 90
    upright, exif = Image.fromarray(pixels), Image.Exif()
    exif[274] = 6
    upright.convert("L").save(tmp_path / "grey.png")
    upright.convert("CMYK").save(tmp_path / "cmyk.tif")
    upright.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(pixels[..., 0].astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(
        np.dstack([pixels * (pixels < 255), 255 * (pixels[..., 0] < 255)]).astype(np.uint8)
    ).save(tmp_path / "clear.png")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(read_picture(path), pixels, path.name)


def test_mistakes_are_named(pictures, tmp_path):
    (tmp_path / "cut.jpg").write_bytes(pictures[0].read_bytes()[:900])
    for source, paths, message in (
        (f"image:{RESNET}", [tmp_path / "cut.jpg"], "cut.jpg cannot be read as a picture"),
        (f"image:{RESNET},layer=layer9", pictures, "no layer 'layer9'. It has: conv1"),
        ("image:vgg17", pictures, "timm has no pretrained model"),
    ):
        with pytest.raises(ns.InputError, match=message):
            ns.load_embedding(source).embed(paths)
