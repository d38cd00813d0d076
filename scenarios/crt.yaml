# Resynchronisation against conduction-system pacing, in a dilated heart whose LBBB lies in the His bundle or is distal.
version: 1
anatomy:
  shape: {lv_volume: 220, rv_volume: 150, sphericity: 0.7}
conduction: {block: [left_bundle]}
rhythm: {heart_rate: 70, pr_interval: 180, av_delay: 150}
sweep:
  conduction.block.0.level: [his, distal]
cases:
  unpaced: {}
  rv_apex: {pacing: [{site: rv_apex}]}
  biventricular: {pacing: [{site: biventricular}], rhythm: {vv_delay: 20}}
  multipoint: {pacing: [{site: multipoint}], rhythm: {vv_delay: 20}}
  lv_endocardial: {pacing: [{site: rv_apex}, {site: lv_endocardial}]}
  his: {pacing: [{site: his, at: -40}]}
  left_bundle: {pacing: [{site: left_bundle}]}
