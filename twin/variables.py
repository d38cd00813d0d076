"""The variables of a result."""

from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import xarray as xr


class Variable(NamedTuple):
    dimensions: str
    unit: str
    meaning: str


ECG_MEASURES = ("qrs_duration", "qt_interval", "qrs_axis", "qrs_area")
MEMBER_MEASURES = ("qrs_duration", "qrs_axis", "qrs_area", "total_activation_time", "lv_activation_sd")
# The measures that tables show, with their headings.
HEADLINE = {
    "qrs_duration": "QRS",
    "qt_interval": "QT",
    "qrs_axis": "Axis",
    "qrs_area": "QRS area",
    "total_activation_time": "Activation",
    "lv_activation_sd": "LV SD",
    "scar_burden": "Scar burden",
}
STRAINS = ("circumferential", "longitudinal", "radial")
CAVITY_MEASURES = {"edv": "EDV", "esv": "ESV", "sv": "SV", "ef": "EF"}
SCAR_MEASURES = {"scar_burden": "Scar burden", "scar_mass": "Core", "border_zone_mass": "Border zone"}

VARIABLES = {
    "points": Variable("node xyz", "mm", "Node positions, in the mesh file's order and frame"),
    "tets": Variable("cell corner", "", "Nodes of each ventricular tetrahedron, counted from 0"),
    "faces": Variable("face face_corner", "", "Nodes of each boundary triangle, wound outward"),
    "face_cell": Variable("face", "", "The tetrahedron behind each boundary triangle"),
    "face_surface": Variable("face", "", "1 epicardium, 2 LV endocardium, 3 RV endocardium, 4 base"),
    "surface": Variable("node", "", "0 interior, 1 epicardium, 2 LV endocardium, 3 RV endocardium, 4 base"),
    "apicobasal": Variable("node", "", "0 at the septal apex, 1 at the base"),
    "transmural": Variable("node", "", "0 on the epicardium and in mid-septum, 1 on the endocardium"),
    "rotational": Variable("node", "", "0 at the posterior junction, by the free wall to 2/3, by the septum to 1"),
    "transventricular": Variable("node", "", "0 in the LV, 1 in the RV"),
    "wall_depth": Variable("node", "", "0 on the LV endocardium, 1 on the epicardium or the RV side of the septum"),
    "aha_segment": Variable("node", "", "AHA segment 1-17; 0 outside the LV wall"),
    "fibre": Variable("cell xyz", "", "Fibre direction"),
    "sheet": Variable("cell xyz", "", "Sheet direction"),
    "heart_axes": Variable("heart_axis xyz", "", "Directions of the lateral wall, the inferior wall and the base"),
    "myocardial_mass": Variable("", "g", "Mass of both ventricles"),
    "electrode_position": Variable("case electrode xyz", "mm", "Electrode positions"),
    "activation_time": Variable("case node", "ms", "From the start of the last beat; NaN where never activated"),
    "repolarization_time": Variable("case node", "ms", "When the smoothed Vm is 90% repolarised"),
    "apd": Variable("case node", "ms", "Repolarisation time minus activation time"),
    "vm": Variable("case node vm_time", "mV", "Transmembrane voltage, with `solver.vm_step`"),
    "ecg": Variable("case lead time", "mV", "The 12 leads; time 0 is the first stimulus"),
    "qrs_onset": Variable("case", "ms", "Start of the QRS complex"),
    "qrs_duration": Variable("case", "ms", "QRS duration, measured on the ECG"),
    "qt_interval": Variable("case", "ms", "QT interval, measured on the ECG"),
    "qrs_axis": Variable("case", "°", "Frontal QRS axis"),
    "total_activation_time": Variable("case", "ms", "From the first muscle activated to the last"),
    "qrs_area": Variable("case", "µVs", "Length of the QRS area vector, by the Kors transform"),
    "lv_activation_sd": Variable("case", "ms", "Standard deviation of activation time over the LV's muscle"),
    "transseptal_time": Variable("case", "ms", "From the first muscle activated to the first LV endocardium"),
    "torso_outline": Variable("case torso_level torso_turn xyz", "mm", "Rings of the torso's skin"),
    "purkinje_position": Variable(
        "case purkinje_node xyz", "mm", "Nodes of the His-Purkinje tree; 0 is the His bundle"
    ),
    "purkinje_parent": Variable("case purkinje_node", "", "The node that each one's cable runs to"),
    "purkinje_time": Variable("case purkinje_node", "ms", "When the wave passes; negative before the beat starts"),
    "beat_time": Variable("case beat", "ms", "When each beat of a train starts"),
    "beat_captured": Variable("case beat", "", "1 if the beat activated any muscle"),
    "beat_activation_time": Variable("case beat node", "ms", "Activation time from the start of each beat"),
    "beat_apd": Variable("case beat", "ms", "Median APD of each beat's cells"),
    "beat_qrs_duration": Variable("case beat", "ms", "QRS duration of each beat"),
    "site_node": Variable("site", "", "The node of each LV site that the search tried"),
    "search_rank": Variable("case site", "", "1 for the best site; NaN where it does not capture"),
    "search_best_vv_delay": Variable("case site", "ms", "The site's best VV delay"),
    "search_qrs_duration": Variable("case site vv_delay", "ms", "QRS duration with biventricular pacing"),
    "search_qrs_area": Variable("case site vv_delay", "µVs", "QRS area with biventricular pacing"),
    "search_total_activation_time": Variable("case site vv_delay", "ms", "Likewise the total activation time"),
    "search_lv_activation_sd": Variable("case site vv_delay", "ms", "Likewise the SD of LV activation times"),
    "search_q_lv": Variable("case site", "ms", "Q-LV: from the start of the unpaced beat to the site"),
    "search_rv_to_lv": Variable("case site", "ms", "From the RV stimulus to the site, with RV pacing alone"),
    "search_scar_distance": Variable("case site", "mm", "Distance to the scar core through the muscle"),
    "tissue": Variable("case cell", "", "0 healthy, 1 border zone, 2 scar core"),
    "scar_burden": Variable("case", "%", "Share of the LV endocardium that lies on scar core"),
    "scar_mass": Variable("case", "g", "Mass of the scar core"),
    "border_zone_mass": Variable("case", "g", "Mass of the border zone"),
    "segment_activation_time": Variable("case segment", "ms", "Mean over each segment's excitable muscle"),
    "segment_repolarization_time": Variable("case segment", "ms", "Mean over each segment's excitable muscle"),
    "segment_apd": Variable("case segment", "ms", "Mean over each segment's excitable muscle"),
    "segment_scar": Variable("case segment", "%", "Share of each segment's volume that is scar core"),
    "pacing_position": Variable("case stimulus xyz", "mm", "Where each pacing stimulus was applied"),
    "pacing_time": Variable("case stimulus", "ms", "When each was applied, from the start of the last beat"),
    "pacing_captured": Variable("case stimulus", "", "1 if the stimulus captured, 0 if the wave got there first"),
    "activation_time_change": Variable("case node", "ms", "Difference from the reference case"),
    "repolarization_time_change": Variable("case node", "ms", "Difference from the reference case"),
    "qrs_duration_change": Variable("case", "ms", "Difference from the reference case"),
    "qrs_area_change": Variable("case", "µVs", "Difference from the reference case"),
    "qt_interval_change": Variable("case", "ms", "Difference from the reference case"),
    "qrs_axis_change": Variable("case", "°", "Difference from the reference case"),
    "ecg_correlation": Variable("case lead", "", "Correlation with the reference case's ECG"),
    "clinical_ecg": Variable("recording lead clinical_time", "mV", "The recorded beat; time 0 is its QRS onset"),
    "clinical_case": Variable("recording case", "", "1 where the recording belongs beside the case"),
    "clinical_heart_rate": Variable("recording", "1/min", "Heart rate of a recorded strip; NaN for one beat"),
    "clinical_qrs_duration": Variable("recording", "ms", "QRS duration of the recorded beat"),
    "clinical_qrs_area": Variable("recording", "µVs", "QRS area of the recorded beat"),
    "clinical_qt_interval": Variable("recording", "ms", "QT interval of the recorded beat"),
    "clinical_qrs_axis": Variable("recording", "°", "Frontal QRS axis of the recorded beat"),
    "clinical_lag": Variable("case recording", "ms", "The simulated time that the recording's QRS onset is aligned to"),
    "clinical_qrs_correlation": Variable("case recording lead", "", "Correlation with the recording over the QRS"),
    "clinical_beat_correlation": Variable(
        "case recording lead", "", "Correlation from the QRS onset to the T wave's end"
    ),
    "clinical_rms_error": Variable("case recording lead", "mV", "RMS difference from the recording over the beat"),
    "clinical_relative_error": Variable(
        "case recording", "%", "That, over I, II and V1-V6, beside the recording's RMS"
    ),
    "qrs_duration_error": Variable("case recording", "ms", "Simulated minus recorded"),
    "qt_interval_error": Variable("case recording", "ms", "Simulated minus recorded"),
    "qrs_axis_error": Variable("case recording", "°", "Simulated minus recorded"),
    "fit_quality": Variable("recording", "", "0 not fitted, 1 poor, 2 fair, 3 good"),
    "fitted_value": Variable("member parameter", "", "Each fitted number, in its key's unit; member 0 is the best fit"),
    "activation_time_sd": Variable("case node", "ms", "Standard deviation of activation time over the ensemble"),
    "activation_time_low": Variable("case node", "ms", "Lower end of the ensemble's 90% interval"),
    "activation_time_high": Variable("case node", "ms", "Upper end of the ensemble's 90% interval"),
    "member_activation_time": Variable("case member node", "ms", "Activation time on each member"),
    "member_ecg": Variable("case member lead time", "mV", "The 12 leads of each member"),
    "member_qrs_correlation": Variable("case member recording", "", "Mean over I, II and V1-V6, for each member"),
    "search_win_share": Variable("case site", "", "Share of the members on which the site is the best of the leaders"),
    "search_member_loss": Variable("case member", "", "How far the best site falls short on a member, in `rank_by`"),
}
VARIABLES |= {
    f"member_{name}": Variable("case member", VARIABLES[name].unit, f"`{name}` of each member")
    for name in MEMBER_MEASURES
}

# From a scan: `anatomy.cine`, `labels` or `contours`.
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
    "lv_mass": Variable("", "g", "Its mass at end diastole"),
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
VARIABLES |= MOTION


def recording_name(file: str, beat: str) -> str:
    """What notes, tables and the report call a recording."""
    return PurePath(file).name + " (ectopic beat)" * (beat == "ectopic")


def verdict(result: "xr.Dataset", recording: int) -> str | None:
    """Good, fair or poor; None if the recording was not fitted."""
    quality = int(result.fit_quality[recording]) if "fit_quality" in result else 0
    return result.fit_quality.flag_meanings.split()[quality] if quality else None
