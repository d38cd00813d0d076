# A twin from cine MRI. `twin build` measures the heart and its motion; `twin run` also simulates the cases.
version: 1
anatomy:
  cine: dicom # the study's folder as the scanner exports it, or a NIfTI file
  # Or, in place of the images:
  # labels: [ed.nii.gz, es.nii.gz]
  # contours: guide-points

cases:
  sinus: {}
  lbbb:
    conduction: {block: [left_bundle]}
  infarct:
    scar: {territory: anterior, transmurality: 1.0}
