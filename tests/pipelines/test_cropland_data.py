"""Tiles, masks, colours and outlines as users have them, and masks that limit a map."""

import json

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from numpy.testing import assert_array_equal
from PIL import Image
from rasterio.warp import transform_geom

import cropcube
from cropcube.commands.options import class_scheme
from cropcube.commands.pairing import pairs_of
from cropcube.commands.train_rasters import prepared, raster_sources
from cropcube.reading.field_options import FieldOptions
from cropcube.reading.images import RasterImage
from cropcube.space.windows import Window
from cropcube_models.inference.windows import whole
from tests.jobs import CORNER, write_raster

FIELD = (np.random.default_rng(0).random((6, 8)) < 0.5).repeat(16, 0).repeat(16, 1)
CLASSES = np.where(FIELD, 1, 2)
PHOTO = np.where(FIELD[..., None], [60, 140, 50], [150, 120, 110]).astype(np.uint8)
METRE = CORNER @ Affine.scale(1 / 30)


def painted(inside, outside):
    return np.where(FIELD[..., None], inside, outside).astype(np.uint8)


def picture(path, values, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (values if isinstance(values, Image.Image) else Image.fromarray(values)).save(path, **options)
    return path


def labels_of(image, labels, classes="binary", label=None):
    pairs, fields = list(pairs_of([image], [labels])), FieldOptions(label)
    sources = raster_sources(pairs, class_scheme(classes), None, {}, fields, None)
    sources = prepared(sources, None, image.parent)
    return [source.labels(whole(source.shape)) for source in sources]


def outlines(path, boxes, properties=({}, {})):
    """Boxes in the pixels of METRE, as GeoJSON."""
    features = []
    for (left, top, right, bottom), own in zip(boxes, properties, strict=False):
        shape = shapely.box(*(METRE @ (left, bottom)), *(METRE @ (right, top)))
        lonlat = transform_geom("EPSG:32615", "EPSG:4326", shapely.geometry.mapping(shape))
        features.append({"type": "Feature", "properties": own, "geometry": lonlat})
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def read(path):
    with rasterio.open(path) as file:
        return file.read(1)


def white_first():
    image = Image.fromarray(np.uint8(~FIELD))
    image.putpalette([255, 255, 255, 0, 0, 0])
    return image


GID = painted([0, 255, 0], [255, 255, 0])
MASKS = {
    "grey.png": ("binary", FIELD * np.uint8(255)),
    "ones.png": ("binary", FIELD * np.uint8(1)),
    "one-bit.png": ("binary", FIELD),
    "sixteen-bit.png": ("binary", FIELD * np.uint16(65535)),
    "white.png": ("binary", painted([255] * 3, [0] * 3)),
    "green.png": ("binary", painted([0, 128, 0], [0] * 3)),
    "alpha.png": ("binary", painted([255, 0, 0, 255], [0, 0, 0, 0])),
    "grey-alpha.png": ("binary", painted([255, 255], [0, 255])),
    "lossy.jpg": ("binary", FIELD * np.uint8(255)),
    "lossy-green.jpg": ("binary", painted([0, 255, 0], [0] * 3)),
    "white-first.png": ("binary", white_first()),
    "gid.tif": ("gid", GID),
    "gid-15.png": ("gid", painted([150, 250, 0], [0, 150, 200])),
    "gid-palette.png": ("gid", Image.fromarray(GID).quantize(2)),
    "gid.bmp": ("gid", GID),
    "own.png": ("crop=#00FF00,other=", GID),
    "own-black.png": ("crop=#ffffff,other=#000000+#ff0000", painted([255] * 3, [0] * 3)),
}


@pytest.mark.parametrize("name", MASKS)
def test_masks_as_people_save_them_give_the_same_labels(tmp_path, name):
    classes, values = MASKS[name]
    found = labels_of(picture(tmp_path / "a.png", PHOTO), picture(tmp_path / name, values), classes)
    assert_array_equal(found[0], CLASSES)


def test_gid_s_black_is_no_label_and_jpeg_takes_the_nearest_colour(tmp_path):
    image = picture(tmp_path / "a.png", PHOTO)
    mask = picture(tmp_path / "b.jpg", painted([0, 0, 255], [0, 0, 0]), quality=95, subsampling=0)
    assert_array_equal(labels_of(image, mask, "gid-5")[0], FIELD * 5)


@pytest.mark.parametrize("values", [GID, PHOTO])
def test_a_jpeg_of_several_colours_is_no_binary_mask(tmp_path, values):
    with pytest.raises(cropcube.InputError, match=r"b\.jpg is not black and one colour"):
        labels_of(picture(tmp_path / "a.png", PHOTO), picture(tmp_path / "b.jpg", values))


def test_ground_truth_among_the_images_is_no_image(tmp_path):
    pair = picture(tmp_path / "gtx.jpg", PHOTO), picture(tmp_path / "gtx_gt.png", FIELD)
    assert list(pairs_of([tmp_path], [tmp_path])) == [pair]


def test_one_saturated_band_of_16_bits_is_not_missing_data(tmp_path):
    values = PHOTO.transpose(2, 0, 1) * np.uint16(257)
    values[2, 0, 0] = values[:, 1, 1] = 65535
    image = RasterImage.open(str(write_raster(tmp_path / "a.tif", values)))
    assert np.argwhere(~image.read(Window(0, 0, 4, 4)).valid()[0]).tolist() == [[1, 1]]


@pytest.mark.parametrize("properties", [{}, {"class": "target"}])
def test_a_field_mapped_outside_the_outlines_is_an_error(tmp_path, properties):
    map = write_raster(tmp_path / "map.tif", np.ones(FIELD.shape, np.uint8), transform=METRE)
    file = outlines(tmp_path / "a.geojson", [(0, 0, 96, 96)], [properties])
    found = cropcube.assess(map, file, classes="binary").accuracy
    assert found["classes"]["target"]["iou"] == pytest.approx(96 / 128)


def test_folders_of_mixed_formats_pair_by_name(tmp_path):
    picture(tmp_path / "images/41.5--93.2.JPG", PHOTO)
    picture(tmp_path / "images/田_sat.png", PHOTO)
    write_raster(tmp_path / "images/c.tif", PHOTO.transpose(2, 0, 1))
    picture(tmp_path / "images/c.png", PHOTO[:9, :9])  # a preview
    for number, name in enumerate(("41.5--93.2.png", "c_label.png", "田_mask.tif")):
        picture(tmp_path / "masks" / name, np.roll(FIELD, number) * np.uint8(255))
    found = labels_of(tmp_path / "images", tmp_path / "masks")
    assert_array_equal(found, [np.roll(CLASSES, number) for number in range(3)])


def test_a_wrong_size_colour_or_band_count_names_the_file(tmp_path):
    stray = GID.copy()
    stray[5, 7] = 12, 34, 56
    images, masks = tmp_path / "images", tmp_path / "masks"
    picture(images / "a.png", PHOTO)
    for image, mask, classes, message in [
        (PHOTO, FIELD[:-1], "binary", r"masks.b\.png is 128 x 95 pixels, .* is 128 x 96"),
        (PHOTO, stray, "gid", r"masks.b\.png has the colour \(12, 34, 56\) at row 5, column 7"),
        (PHOTO, GID, "binary", r"masks.b\.png has the colour .*--classes gid"),
        (PHOTO, FIELD * np.uint8(7), "gid", r"masks.b\.png has the value 7"),
        (PHOTO[..., 0], FIELD, "binary", r"images.b\.png differs .* 3 band.* has 1"),
        (PHOTO[..., [0, 1, 2, 0]], FIELD, "binary", r"images.b\.png differs .* 3 band.* has 4"),
    ]:
        picture(masks / "a.png", GID if classes == "gid" else FIELD)
        picture(images / "b.png", image), picture(masks / "b.png", mask)
        with pytest.raises(cropcube.InputError, match=message):
            cropcube.train(images, masks, tmp_path / "model", classes=classes, arch="deeplab-se")
    assert {path.name for path in tmp_path.iterdir()} == {"images", "masks"}


def test_shade_in_one_band_is_not_missing_data(tmp_path):
    values = PHOTO.transpose(2, 0, 1).copy()
    values[2, 0, 0] = values[:, 1, 1] = 0
    image = RasterImage.open(str(write_raster(tmp_path / "a.tif", values, nodata=0)))
    assert np.argwhere(~image.read(Window(0, 0, 4, 4)).valid()[0]).tolist() == [[1, 1]]


@pytest.mark.parametrize(
    ("properties", "label"),
    [
        (({"id": 1}, {"id": 2}), None),
        (({"class": "耕地"}, {"class": "耕地"}), None),
        (({"crop": "corn"}, {"crop": "rice"}), "none"),
    ],
)
def test_outlines_label_the_whole_scene(tmp_path, properties, label):
    scene = write_raster(tmp_path / "a.tif", PHOTO.transpose(2, 0, 1), transform=METRE)
    file = outlines(tmp_path / "b.geojson", [(5, 5, 40, 30), (70, 50, 140, 90)], properties)
    expected = np.full(FIELD.shape, 2)
    expected[5:30, 5:40] = expected[50:90, 70:] = 1
    assert_array_equal(labels_of(scene, file, label=label), [expected])


def test_polygons_that_are_not_plainly_outlines_are_not_taken_for_them(tmp_path):
    scene = write_raster(tmp_path / "a.tif", PHOTO.transpose(2, 0, 1), transform=METRE)
    boxes, file = [(5, 5, 40, 30), (45, 5, 60, 30)], tmp_path / "b.geojson"
    (sparse,) = labels_of(scene, outlines(file, boxes, ({"class": 1}, {"class": 0})))
    assert np.bincount(sparse.ravel())[1:].tolist() == [35 * 25, 15 * 25]
    mixed = outlines(tmp_path / "c.geojson", boxes, ({"class": "farmland"}, {"class": "forest"}))
    with pytest.raises(cropcube.InputError, match=r"c\.geojson.*farmland.*for outlines"):
        labels_of(scene, mixed)
    with pytest.raises(cropcube.InputError, match="do not overlap"):
        labels_of(scene, outlines(tmp_path / "d.geojson", [(500, 500, 600, 600)]))


@pytest.fixture(scope="module")
def crops(tmp_path_factory):
    """A model of corn and other, its image of 3 m pixels and its unmasked map."""
    folder, at = tmp_path_factory.mktemp("crops"), METRE @ Affine.scale(3)
    image = write_raster(folder / "image.tif", PHOTO.transpose(2, 0, 1), transform=at)
    labels = write_raster(folder / "labels.tif", CLASSES.astype(np.uint8), transform=at)
    cropcube.train(image, labels, folder / "model", classes="corn=1,other=2", steps=40)
    cropcube.predict(folder / "model", image, folder / "map.tif")
    assert (read(folder / "map.tif") == CLASSES).mean() > 0.9
    return folder / "model", image, read(folder / "map.tif")


def test_a_mask_of_polygons_or_of_finer_pixels_limits_a_map(crops, tmp_path):
    model, image, unmasked = crops
    expected = np.full(unmasked.shape, 2)
    expected[10:80, 20:100] = unmasked[10:80, 20:100]
    cover = np.full((288, 384), 10, np.uint8)
    cover[30:240, 59:301] = 40  # a third of a pixel is not enough
    cover_file = write_raster(tmp_path / "cover.tif", cover, transform=METRE)
    for options in [
        {"mask": outlines(tmp_path / "fields.geojson", [(60, 30, 300, 240)])},
        {"mask": cover_file, "mask_keep": 40},
        {"mask": write_raster(tmp_path / "b.tif", cover // 40, transform=METRE, nodata=0)},
    ]:
        cropcube.predict(model, image, tmp_path / "map.tif", **options)
        assert_array_equal(read(tmp_path / "map.tif"), expected)
    far = write_raster(
        tmp_path / "far.tif", cover // 40, transform=Affine.translation(9e3, 0) @ METRE
    )
    for mask, message in ((cover_file, r"several codes \(10, 40\)"), (far, "does not overlap")):
        with pytest.raises(cropcube.InputError, match=message):
            cropcube.predict(model, image, tmp_path / "map.tif", mask=mask)
    with pytest.raises(cropcube.InputError, match="must be different files"):
        cropcube.predict(model, image, tmp_path / "map.tif", mask=tmp_path / "map.tif")


def test_our_own_map_is_a_mask_wherever_it_has_data(crops, tmp_path):
    model, image, unmasked = crops
    half = PHOTO[::-1, :64].transpose(2, 0, 1)
    half_file = write_raster(tmp_path / "half.tif", half, transform=METRE @ Affine.scale(3))
    cropcube.predict(model, half_file, tmp_path / "mask.tif")
    cropcube.predict(model, image, tmp_path / "map.tif", mask=tmp_path / "mask.tif")
    expected = unmasked.copy()
    expected[:, :64][read(tmp_path / "mask.tif") == 2] = 2
    assert_array_equal(read(tmp_path / "map.tif"), expected)


def test_a_mask_is_never_replaced_nor_misread(crops, tmp_path):
    model, image, unmasked = crops
    mask, sure, map = tmp_path / "out/a.tif", tmp_path / "sure.tif", tmp_path / "map.tif"
    cropcube.predict(model, image, mask, confidence=sure)
    picture(tmp_path / "in/a.png", PHOTO[::-1])
    with pytest.raises(cropcube.InputError, match=r"a\.tif is used twice"):
        cropcube.predict(model, tmp_path / "in", tmp_path / "out", mask=mask)
    assert_array_equal(read(mask), unmasked)
    with pytest.raises(cropcube.InputError, match="holds confidence"):
        cropcube.predict(model, image, map, mask=sure)
    with pytest.raises(cropcube.InputError, match="no class '40' to keep; give one of corn"):
        cropcube.predict(model, image, map, mask=mask, mask_keep=40)
    inside = np.roll(FIELD, 5, axis=1)
    cropcube.predict(model, image, map, mask=picture(tmp_path / "a.jpg", inside * np.uint8(255)))
    assert_array_equal(read(map), np.where(inside, unmasked, 2))


def test_a_folder_of_pictures_gives_a_folder_of_maps(crops, tmp_path):
    model, _, unmasked = crops
    picture(tmp_path / "in/a.png", PHOTO)
    picture(tmp_path / "in/b.png", painted([60, 140, 50, 255], [0, 0, 0, 0]))
    result = cropcube.predict(model, tmp_path / "in", tmp_path / "out")
    assert_array_equal(read(result.maps[0].map), unmasked)
    assert_array_equal(read(tmp_path / "out/b.tif") > 0, FIELD)
    picture(tmp_path / "in/c.png", PHOTO[..., 0])
    with pytest.raises(cropcube.InputError, match=r"c\.png: The model takes 3 band"):
        cropcube.predict(model, tmp_path / "in", tmp_path / "out")
