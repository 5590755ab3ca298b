"""A USB review camera, through OpenCV."""

import numpy as np

from hscube.cube import Array
from hscube.errors import InputError
from scanner.devices.interfaces import DeviceError
from scanner.models import CameraConfig

_BUFFERED_FRAMES = 5  # the system's driver keeps up to four old pictures, and one more is being exposed


class OpenCvCamera:
    def __init__(self, settings: CameraConfig) -> None:
        if settings.index is None:
            raise InputError("The config names no camera. Set camera.index to its number, from 0.")
        try:
            import cv2
        except ImportError as error:
            raise InputError(
                "A camera needs OpenCV. Install hsscan with its extra: hsscan[camera]."
            ) from error
        self.field_deg, self._video = settings.field_deg, cv2.VideoCapture(settings.index)
        if not self._video.isOpened():
            raise DeviceError(
                f"Cannot open camera {settings.index}. Check its cable and camera.index in the config."
            )

    def capture(self) -> Array:
        for _ in range(_BUFFERED_FRAMES):
            self._video.grab()
        taken, blue_green_red = self._video.read()
        if not taken:
            raise DeviceError("The camera sent no picture. Check its cable.")
        return np.ascontiguousarray(blue_green_red[..., ::-1])

    def close(self) -> None:
        self._video.release()
