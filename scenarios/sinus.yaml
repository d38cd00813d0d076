# Sinus rhythm of one person: how rate, build and the limb electrodes change the ECG.
version: 1
anatomy:
  shape: {lv_volume: 120, rv_volume: 125, lv_wall: 7.5, septum: 8, sphericity: 0.58}
  axis: {frontal: 42}
torso: {sex: female, height: 166, weight: 62}
cases:
  rest: {}
  exercise:
    rhythm: {heart_rate: 120}
    torso: {limb_electrodes: torso}
  heavier:
    torso: {weight: 95}
