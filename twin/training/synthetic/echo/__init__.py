"""Simulated apical 3D echo of any moving biventricular template, with its true LV meshes."""

from twin.training.synthetic.echo.meshes import lv_meshes
from twin.training.synthetic.echo.scans import scan_heart, scan_patient
from twin.training.synthetic.echo.settings import Imaging, Probe, draw_imaging, draw_probe

__all__ = ["Imaging", "Probe", "draw_imaging", "draw_probe", "lv_meshes", "scan_heart", "scan_patient"]
