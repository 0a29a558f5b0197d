"""``UWSNWatch-v0``: targets come unannounced, and each node decides for itself when to sleep and whether to report.

**Actions.** A :class:`~sb3_uwsn.teams.TeamSpace`, which is ``MultiDiscrete`` with one choice for each node: twice the
place of its sleep in ``watch.sleeps``, plus 1 if it reports. ``action_masks()`` leaves a sleeper only 0, and a node
without a bearing no report. An invalid choice is no error: a sleeper's is ignored, as is a report of nothing.

**Observations.** A flat ``Box`` with a row of :data:`~sb3_uwsn.watch.inputs.COLUMNS` for each node.

**Rewards.** Minus the energy, in units of every node's listening for a step, and minus ``watch.miss_price`` if a target
is in the field and not held.

**Start.** All is quiet and every node is awake. A seed fixes the targets and all noise, whatever the actions.

**End.** ``truncated`` after ``n_steps``. The task itself has no end.

**Info.** ``target_present`` (in the field), ``held``, ``energy`` (J by all nodes), ``n_awake``, ``n_reports``,
``true_position``, ``estimated_position`` and ``position_covariance`` (infinite without a target or a track), and for
learners ``penalty``, ``penalty_allowance`` and ``agent_costs``.
"""
