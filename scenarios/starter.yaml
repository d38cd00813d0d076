# Every key is optional. Paths are relative to this file; units are mm, ms and m/s.
version: 1

# Without these, the reference heart and standard electrode positions are used.
# anatomy: {mesh: heart.vtu}
# electrodes: electrodes.csv
# clinical_ecg: ecg.csv

cases:
  sinus: {}
  paced:
    conduction: {block: [av_node]}
    pacing: [{site: rv_apex}]
  infarct:
    scar: {territory: anterior, transmurality: 1.0}
