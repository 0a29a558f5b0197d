"""``UWSNTraffic-v0``: several targets at once, with false alarms and unlabelled bearings. Choose which nodes wake.

**Actions.** A :class:`~sb3_uwsn.subsets.MemberListSpace` over all nodes: the action lists those to wake, and the number
of nodes stands for nobody. A node that is exhausted, or out of the sink's reach, is passed over at no cost.

**Observations.** A flat ``Box`` in a :class:`~sb3_uwsn.subsets.GoalLayout`: see :mod:`sb3_uwsn.traffic.posing`.

**Rewards.** Minus the GOSPA that the network expects, of its tracks and of the targets that it has not found, and minus
priced energy. Both are in units of the cut-off. None of it depends on the truth.

**Start.** The traffic is under way, and the network knows nothing. A seed fixes the targets and all noise, whatever the
actions.

**End.** ``truncated`` after ``n_steps``. The task itself has no end.

**Info.** ``true_positions`` (m, 2) and ``track_positions`` (n, 2) of what lies in the field, with ``true_identities``
and ``track_identities``; ``members``, ``reported`` (whether each one's report arrived), and their ``bearings`` and
``levels`` (members, most_bearings), padded with NaN; ``energy`` (J by all nodes); and the reward's ``track_error`` and
``search_error`` (m). In a Gymnasium vector environment the lists are padded, with NaN or -1.
"""
