//! Every `event_type` that is written, so that a subscription to a misspelt one can be refused.

/// Each group, and the names in it.
pub(crate) const EVENT_TYPES: [(&str, &str); 24] = [
    ("session", "created erased"),
    ("run", "queued started resumed waiting completed failed cancelled outcome_unknown"),
    ("message", "user assistant partial tool output correction internal note children"),
    (
        "context",
        "instructions background recalled shrunk compacted rerouted reasoning_dropped images_dropped tools_found",
    ),
    ("effect", "denied started files records completed failed interrupted outcome_unknown settled"),
    ("approval", "deferred granted denied"),
    ("job", "created started requeued completed failed cancelled outcome_unknown"),
    ("plan", "created edited approved executed discarded"),
    ("goal", "created iterated claimed complete blocked out_of_budget cancelled"),
    ("task", "created updated"),
    ("decision", "created archived superseded"),
    ("memory", "created archived superseded"),
    ("research", "created completed failed interrupted"),
    ("source", "created"),
    ("workflow", "created"),
    ("workflow_run", "queued running waiting completed failed cancelled outcome_unknown"),
    ("step", "started waiting completed failed skipped"),
    ("schedule", "created enabled disabled advanced fired"),
    ("webhook", "created enabled disabled advanced fired"),
    ("subscription", "created enabled disabled advanced fired"),
    ("credential", "created activated revoked"),
    ("receipt", "created"),
    ("signal", "created delivered withdrawn"),
    ("audit", "checkpoint reanchored"),
];

pub(crate) fn is_event_type(text: &str) -> bool {
    text.split_once('.').is_some_and(|(group, name)| {
        EVENT_TYPES.iter().any(|(known, names)| *known == group && names.split(' ').any(|known| known == name))
    })
}
