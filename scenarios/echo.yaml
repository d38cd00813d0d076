# A twin from 3D echocardiography. `twin build` measures the LV and its motion; `twin run` also simulates the cases.
# The RV is the template's, and the shipped weights have not seen a real scan.
version: 1
anatomy:
  echo: echo.nrrd # a Cartesian 3D or 4D volume: NIfTI, NRRD, MetaImage or DICOM; or a folder of frames
  # weights: ghostcat.safetensors   # your own, from `twin train`
  # rings: 56                       # denser LV meshes

cases:
  sinus: {}
  lbbb:
    conduction: {block: [left_bundle]}
  predicted:
    scar: {predicted: true} # from the LV's motion, so it needs two frames or more
