# Does a twin with scar predicted from cine MRI behave like the twin with the scar of its LGE?
# The patient is synthetic: the images were painted from a model heart with an anterior infarct.
version: 1
anatomy:
  cine: demo-cine.nii.gz
  resolution: 2 # mm; twice as quick as the default 1.5
scar:
  lge: demo-lge-labels.nii.gz
  convention: {rv: 1, myocardium: 2, lv: 3, core: 4}
  image: demo-lge.nii.gz
  # threshold: fwhm # finds the scar in the image instead, but misses this heart's thin apex
reference: lge
cases:
  healthy: {scar: null}
  lge_50: {scar: {transmurality: 0.5}}
  lge: {} # as deep as the LGE shows it
  predicted_50: {scar: {predicted: true, transmurality: 0.5}}
  predicted: {scar: {predicted: true}} # as deep as the network expects it
