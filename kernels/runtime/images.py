"""Images on a device."""

from __future__ import annotations

from typing import Any

import pyopencl as cl

from ..errors import DeviceError
from ..graph.images import ImageFormat

_KINDS = cl.mem_object_type


def allocate_image(queue: cl.CommandQueue, image: ImageFormat, nbytes: int) -> cl.Image:
    context, flags = queue.context, cl.mem_flags.READ_WRITE
    layered = image.kind in (_KINDS.IMAGE1D_ARRAY, _KINDS.IMAGE2D_ARRAY)
    description: Any = cl.ImageDescriptor()
    description.image_type = image.kind
    description.shape = image.extents[:-1] if layered else image.extents
    description.array_size = image.extents[-1] if layered else 0
    description.pitches = (0, 0)
    description.num_mip_levels = description.num_samples = 0
    backing = cl.Buffer(context, flags, nbytes) if image.kind == _KINDS.IMAGE1D_BUFFER else None
    description.buffer = backing
    numbers: Any = image.channel_order, image.channel_type
    try:
        channels = cl.ImageFormat(*numbers)
        return cl.Image(context, flags, channels, desc=description, _through_create_image=True)
    except cl.Error as error:
        extents = " x ".join(map(str, image.extents))
        raise DeviceError(
            f"{queue.device.name.strip()} cannot make an image of {extents}: {error}"
        ) from error
