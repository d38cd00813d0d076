# Fit the reference heart to an ECG, then pace the fitted twin.
# calibrate.csv is synthetic: our own simulation of a left bundle branch block. Put your patient's ECG in its place.
clinical_ecg: {file: calibrate.csv, case: own, calibrate: true}
calibration: {members: 8}
cases:
  own: {}
  biventricular: {pacing: [{site: biventricular}], rhythm: {av_delay: 120}}
