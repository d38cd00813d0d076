"""The variables of each case's scar."""

from twin.variables.variable import Variable

SCAR_MEASURES = {"scar_burden": "Scar burden", "scar_mass": "Core", "border_zone_mass": "Border zone"}

SCAR = {
    "tissue": Variable("case cell", "", "0 healthy, 1 border zone, 2 scar core"),
    "scar_burden": Variable("case", "%", "Share of the LV endocardium that lies on scar core"),
    "scar_mass": Variable("case", "g", "Mass of the scar core"),
    "border_zone_mass": Variable("case", "g", "Mass of the border zone"),
    "segment_scar": Variable("case segment", "%", "Share of each segment's volume that is scar core"),
}
