# Four paced beats, then an extrastimulus that comes ever earlier until it no longer captures.
version: 1
conduction: {block: [av_node]}
pacing: [{site: rv_apex}]
rhythm: {heart_rate: 100, beats: 4}
sweep:
  rhythm.extrastimuli: [400, 300, 260, 200]
