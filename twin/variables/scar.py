"""The variables of each case's scar."""

from twin.variables.variable import Variable

SCAR_MEASURES = {"scar_burden": "Scar burden", "scar_mass": "Core", "border_zone_mass": "Border zone"}
# What tables show of a case against the reference: the heading and the decimals.
SCAR_DIFFERENCES = {
    "scar_burden_change": ("Δ burden", 0),
    "scar_dice": ("Dice", 2),
    "scar_boundary_distance": ("Edge distance", 1),
    "scar_centroid_shift": ("Centroid shift", 1),
    "activation_difference": ("Activation difference", 1),
    "ecg_relative_difference": ("ECG difference", 0),
}
OVERLAPS = (
    "scar_dice",
    "scar_boundary_distance",
    "scar_centroid_shift",
    "scar_circumferential_shift",
    "scar_longitudinal_shift",
)
UNVALIDATED = "The location of a predicted scar has not been validated on real patients."

SCAR = {
    "tissue": Variable("case cell", "", "0 healthy, 1 border zone, 2 scar core"),
    "scar_source": Variable("case", "", "The key that placed the scar, such as `lge` or `predicted`; else `none`"),
    "scar_burden": Variable("case", "%", "Share of the LV endocardium that lies on scar core"),
    "scar_mass": Variable("case", "g", "Mass of the scar core"),
    "border_zone_mass": Variable("case", "g", "Mass of the border zone"),
    "segment_scar": Variable("case segment", "%", "Share of each segment's volume that is scar core"),
    "scar_transmurality": Variable(
        "case node", "", "Share of the wall's thickness that is core, all through the wall; NaN outside the LV wall"
    ),
    "scar_probability": Variable("case node", "", "Likewise the predicted probability of scar; NaN if not predicted"),
    "segment_scar_burden": Variable("case segment", "%", "`scar_burden` of each segment"),
    "segment_transmurality": Variable("case segment", "", "Mean `scar_transmurality` over each segment's endocardium"),
    "scar_burden_change": Variable("case", "%", "Difference from the reference case"),
    "scar_dice": Variable("case", "", "Overlap with the reference case's scar, on the LV endocardium"),
    "scar_boundary_distance": Variable("case", "mm", "Mean distance between the two scars' outlines there (ASSD)"),
    "scar_centroid_shift": Variable("case", "mm", "Distance between their centroids"),
    "scar_circumferential_shift": Variable("case", "%", "The centroid's move in `rotational`"),
    "scar_longitudinal_shift": Variable("case", "%", "The centroid's move in `apicobasal`"),
}
