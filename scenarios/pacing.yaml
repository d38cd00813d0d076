# Biventricular pacing of a left bundle branch block: two LV sites, each at three delays.
version: 1
reference: lbbb
cases:
  lbbb:
    conduction: {block: [left_bundle]}
  biventricular:
    conduction: {block: [av_node]}
    pacing:
      - site: rv_apex
      - site: {segment: 5, surface: epicardium}
    sweep:
      pacing.1.site.segment: [5, 7]
      pacing.1.at: [-30, 0, 30]
  endocardial:
    conduction: {block: [av_node]}
    pacing:
      - site: {ventricle: rv, apicobasal: 0.5, rotational: 0.83}
      - site: {ventricle: lv, apicobasal: 0.6, rotational: 0.33, transmural: 1}
