# Five beats of the synthetic reference heart.
version: 1
cases:
  sinus: {}
  lbbb:
    conduction: {block: [left_bundle]}
  rv_apex_paced:
    conduction: {block: [av_node]}
    pacing: [{site: rv_apex}]
  biventricular:
    conduction: {block: [left_bundle]}
    pacing: [{site: biventricular}]
    rhythm: {av_delay: 130}
  anterior_infarct:
    scar: {territory: anterior, transmurality: 1.0}
