//! The two read APIs.

use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::State;
use crate::support::http::{Request, Response};

fn time(value: &Value) -> Timestamp {
    value.as_str().unwrap().parse().unwrap()
}

fn meets(row: &Value, condition: &Value) -> bool {
    let (found, wanted) = (&row[condition["column"].as_str().unwrap()], &condition["value"]);
    match [&condition["type"], &condition["operator"]].map(|word| word.as_str().unwrap()) {
        ["stringOptions", "any of"] => wanted.as_array().unwrap().contains(found),
        ["datetime", ">="] => time(found) >= time(wanted),
        ["datetime", "<"] => time(found) < time(wanted),
        other => panic!("no such filter: {other:?}"),
    }
}

impl State {
    fn visible(&self) -> impl Iterator<Item = &Value> {
        let horizon = self.visible_days.map(|days| Timestamp::now() - SignedDuration::from_hours(24 * days));
        let shown = self.observations.iter().filter(|(_, since)| *since <= Instant::now()).map(|(row, _)| row);
        shown.filter(move |row| horizon.is_none_or(|horizon| time(&row["startTime"]) >= horizon))
    }

    pub(super) fn read_v2(&self, request: &Request) -> Response {
        let limit: usize = request.parameter("limit").map_or(50, |limit| limit.parse().unwrap());
        if limit > 1000 {
            return Response::json(400, json!({ "message": "limit is too large" }));
        }
        let bounds = [("fromStartTime", ">="), ("toStartTime", "<")].into_iter().filter_map(|(name, operator)| {
            Some(json!({ "type": "datetime", "column": "startTime", "operator": operator, "value": request.parameter(name)? }))
        });
        let conditions: Vec<Value> = request
            .parameter("filter")
            .map_or_else(|| bounds.collect(), |filter| serde_json::from_str(&filter).unwrap());
        let mut rows: Vec<_> =
            self.visible().filter(|row| conditions.iter().all(|condition| meets(row, condition))).collect();
        rows.sort_by_key(|row| std::cmp::Reverse((row["startTime"].as_str(), row["id"].as_str())));

        // With small pages, the first is empty and still has a cursor.
        let Some(start) =
            request.parameter("cursor").map(|cursor| cursor.parse().unwrap()).or(self.page_size.is_none().then_some(0))
        else {
            return Response::json(200, json!({ "data": [], "meta": { "cursor": "0" } }));
        };
        let end = rows.len().min(start + limit.min(self.page_size.unwrap_or(limit)));
        let groups = request.parameter("fields").unwrap_or("core,basic".to_owned());
        let is_asked = |field: &str| match field {
            "id" | "traceId" | "startTime" | "endTime" | "parentObservationId" | "type" => true,
            "name" | "sessionId" | "isRootObservation" => groups.contains("basic"),
            field => field == "metadata" && groups.contains(field),
        };
        let project = |row: &&Value| {
            row.as_object().unwrap().clone().into_iter().filter(|(field, _)| is_asked(field)).collect::<Value>()
        };
        let data: Vec<_> = rows[start.min(end)..end].iter().map(project).collect();
        Response::json(
            200,
            json!({ "data": data, "meta": if end < rows.len() { json!({ "cursor": end.to_string() }) } else { json!({}) } }),
        )
    }

    pub(super) fn read_v1(&self, route: &str, request: &Request) -> Response {
        let [page, limit] = ["page", "limit"].map(|name| request.parameter(name).unwrap().parse::<usize>().unwrap());
        if limit > 100 {
            return Response::json(400, json!({ "message": "limit is too large" }));
        }
        let limit = limit.min(self.page_size.unwrap_or(limit));
        let rows: Vec<&Value> = match route {
            "traces" => {
                self.traces.values().filter(|row| row["sessionId"] == json!(request.parameter("sessionId"))).collect()
            }
            _ => self.visible().filter(|row| row["traceId"] == json!(request.parameter("traceId"))).collect(),
        };
        let meta = json!({ "page": page, "limit": limit, "totalItems": rows.len() + self.repeats.len(), "totalPages": (rows.len() + self.repeats.len()).div_ceil(limit) });
        Response::json(200, json!({ "data": rows.chunks(limit).nth(page - 1).unwrap_or_default(), "meta": meta }))
    }
}
