"""Audit rows and findings as events of OCSF 1.1.0."""

from datetime import datetime

import remit
from remit.fleet.control.plane import Row

_API_ACTIVITY, _DETECTION_FINDING = 6003, 2004
_SEVERITIES = {"low": 2, "medium": 3, "high": 4}
_STATUSES = {"open": 1, "acknowledged": 2, "risk_accepted": 3, "resolved": 4}
# Whatever else an audit row records is an update.
_CREATE, _READ, _UPDATE = 1, 2, 3
_ACTIVITIES = dict.fromkeys(("created", "joined", "opened", "proposed", "raised"), _CREATE) | {"exported": _READ}


def api_activity(row: Row) -> Row:
    activity = _ACTIVITIES.get(row["action"].partition(".")[2], _UPDATE)
    return _event(_API_ACTIVITY, activity, row, str(row["id"]), row["created_at"]) | {
        "severity_id": 1,
        # What was refused changed nothing, and has no row.
        "status_id": 1,
        "actor": {"user": {"uid": row["actor"], "name": row["actor_name"]}},
        "api": {"operation": row["action"]},
        # The class needs a source, and the caller's address is not kept.
        "src_endpoint": {"svc_name": "remit fleet"},
        "resources": [{"uid": row["subject"], "type": row["kind"]}],
        "unmapped": row["details"],
    }


def detection_finding(row: Row) -> Row:
    activity = {"open": 1, "resolved": 3}.get(row["state"], 2)
    about = {"uid": row["id"], "title": row["title"], "desc": row["detail"] or "", "types": [row["rule"]]}
    moments = {"created_time": _milliseconds(row["created_at"]), "modified_time": _milliseconds(row["updated_at"])}
    return _event(_DETECTION_FINDING, activity, row, f"{row['id']}.{moments['modified_time']}", row["updated_at"]) | {
        "severity_id": _SEVERITIES.get(row["severity"], 1),
        "status_id": _STATUSES[row["state"]],
        "finding_info": about | moments,
        "resources": [{"uid": row[kind], "type": kind} for kind in ("device", "asset") if row[kind]],
        "unmapped": {name: row[name] for name in ("owner", "reason", "accepted_until") if row[name]},
    }


def _event(kind: int, activity: int, row: Row, uid: str, when: datetime) -> Row:
    product = {"name": "remit", "vendor_name": "remit", "version": remit.__version__}
    return {
        "category_uid": kind // 1000,
        "class_uid": kind,
        "activity_id": activity,
        "type_uid": kind * 100 + activity,
        "time": _milliseconds(when),
        "metadata": {"version": "1.1.0", "product": product, "uid": uid, "tenant_uid": row["tenant"]},
    }


def _milliseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)
