# Where should the LV lead go in LBBB, and does a lateral scar change that?
version: 1
conduction: {block: [left_bundle]}
rhythm: {av_delay: 130}
search:
  sites: 100
  vv_delays: [0, 20, 40]
  # veins: veins.csv
cases:
  lbbb: {}
  with_scar:
    scar: {centre: {apicobasal: 0.7, rotational: 0.33}, radius: 22}
