"""The variables of a heart that was built from a scan."""

from twin.variables.variable import Variable

STRAINS = ("circumferential", "longitudinal", "radial")
CAVITY_MEASURES = {"edv": "EDV", "esv": "ESV", "sv": "SV", "ef": "EF"}

MOTION = {
    "surface_points": Variable(
        "frame vertex xyz", "mm", "The fitted surface; a vertex is the same place in all frames"
    ),
    "surface_faces": Variable("surface_face face_corner", "", "Vertices of each of its triangles, wound outward"),
    "surface_part": Variable("surface_face", "", "1 epicardium, 2 LV endocardium, 3 RV endocardium, 4 base"),
    "vertex_segment": Variable("vertex", "", "AHA segment 1-17; 0 outside the LV wall"),
    "vertex_thickness": Variable("frame vertex", "mm", "Distance to the other side of the wall"),
    "end_diastole": Variable("", "", "The frame of the largest LV, which the tetrahedra fill"),
    "end_systole": Variable("", "", "The frame of the smallest LV"),
}
for _side in ("LV", "RV"):
    MOTION |= {
        f"{_side.lower()}_volume": Variable("frame", "ml", f"Volume of the {_side} cavity"),
        f"{_side.lower()}_edv": Variable("", "ml", f"{_side} end-diastolic volume: the largest"),
        f"{_side.lower()}_esv": Variable("", "ml", f"{_side} end-systolic volume: the smallest; NaN from one frame"),
        f"{_side.lower()}_sv": Variable("", "ml", f"{_side} stroke volume"),
        f"{_side.lower()}_ef": Variable("", "%", f"{_side} ejection fraction"),
    }
MOTION |= {
    "lv_wall_volume": Variable("frame", "ml", "Volume of the LV's muscle, with the septum"),
    "lv_mass": Variable("", "g", "Its mass at end diastole; from echo, the mean of that and end systole"),
    "wall_thickness": Variable("frame", "mm", "Mean thickness of the LV wall"),
    "circumferential_strain": Variable("frame", "%", "Mean change of mid-wall length round the LV since end diastole"),
    "longitudinal_strain": Variable(
        "frame", "%", "Mean change of mid-wall length from base to apex since end diastole"
    ),
    "radial_strain": Variable("frame", "%", "Change of mean wall thickness since end diastole"),
}
MOTION |= {
    f"segment_{name}": Variable("frame segment", MOTION[name].unit, f"`{name}` of each segment")
    for name in ("wall_thickness", *(f"{way}_strain" for way in STRAINS))
} | {
    "slice_shift": Variable("slice xyz", "mm", "The move that undoes a slice's breath-hold offset"),
    "fit_error": Variable("frame slice", "mm", "Mean distance of the shifted contours from the surface; NaN if none"),
    "slice_used": Variable("frame slice", "", "1 where the fit used the contours"),
    "mean_fit_error": Variable("", "mm", "Mean distance over all the contour points that were used"),
}
MOTION |= {
    "lv_mesh": Variable("frame lv_surface lv_vertex xyz", "mm", "Echo: the network's LV endocardium and epicardium"),
    "lv_mesh_faces": Variable("lv_face face_corner", "", "Echo: each surface's triangles, wound away from the cavity"),
    "gls": Variable("frame", "%", "Echo: change in the length of the endocardium's meridians since end diastole"),
    "peak_gls": Variable("", "%", "Echo: peak global longitudinal strain, the lowest `gls`; NaN from one frame"),
    "segmentation_agreement": Variable("frame", "", "Echo: Dice between the meshes and the network's own segmentation"),
}
