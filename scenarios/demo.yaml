# Five beats of the built-in synthetic heart.
version: 1
cases:
  sinus: {}
  lbbb:
    conduction: {block: [left_bundle]}
  rv_apex_paced:
    conduction: {block: [av_node]}
    pacing: [{site: rv_apex}]
  biventricular:
    conduction: {block: [av_node]}
    pacing: [{site: rv_apex, at: 20}, {site: lv_lateral, at: 0}]
  anterior_infarct:
    scar: {territory: anterior, transmurality: 1.0}
