# Each coronary territory at two depths, a focal scar, and a slowly conducting one with its Vm.
version: 1
cases:
  healthy: {}
  infarct:
    sweep:
      scar.territory: [anterior, inferior, lateral]
      scar.transmurality: [0.5, 1.0]
  focal:
    scar: {centre: {segment: 11}, radius: 15, border_zone: {width: 5}}
  slow:
    scar: {segments: [7, 8, 13, 14], preset: paper}
    solver: {vm_step: 10}
