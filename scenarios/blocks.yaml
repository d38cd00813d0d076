# The conduction blocks.
version: 1
cases:
  healthy: {}
  lbbb: {conduction: {block: [left_bundle]}}
  incomplete_lbbb: {conduction: {block: [{site: left_bundle, delay: 20}]}}
  distal_lbbb: {conduction: {block: [{site: left_bundle, level: distal}]}}
  rbbb: {conduction: {block: [right_bundle]}}
  lafb: {conduction: {block: [left_anterior_fascicle]}}
  lpfb: {conduction: {block: [left_posterior_fascicle]}}
  bifascicular: {conduction: {block: [right_bundle, left_anterior_fascicle]}}
  diffuse: {conduction: {slowing: 0.3}}
