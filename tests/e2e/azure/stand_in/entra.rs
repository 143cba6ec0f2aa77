//! Grants a token to the one identity that it knows, by client credentials or as the metadata
//! service.

use std::collections::BTreeMap;

use serde_json::json;

use super::World;
use crate::support::http::{Request, Response};

pub const TENANT: &str = "0000bbbb-0000-0000-0000-000000000000";
pub const CLIENT: &str = "0000cccc-0000-0000-0000-000000000000";
/// Every secret contains it, in any encoding.
pub const SECRET_MARK: &str = "s3cr3t";
pub const CLIENT_SECRET: &str = "client~s3cr3t+/=";
pub const ASSERTION: &str = "federated.s3cr3t.jwt";
pub const TOKEN: &str = "access.s3cr3t.jwt";

pub fn fields(encoded: &[u8]) -> BTreeMap<String, String> {
    form_urlencoded::parse(encoded).into_owned().collect()
}

pub(super) fn answer(world: &mut World, request: &Request) -> Response {
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let refuse = |status, description: &str| {
        Response::json(
            status,
            &json!({ "error": "invalid_request", "error_description": description }),
        )
    };
    if request.is("GET", "/metadata/identity/oauth2/token") {
        let resource = fields(query.as_bytes()).remove("resource");
        if request.header("metadata") != Some("true") || resource.as_ref() != Some(&world.endpoint)
        {
            return refuse(400, "the header Metadata or the resource is wrong");
        }
        // Unlike Entra, it states its numbers as text.
        let grant = json!({
            "access_token": TOKEN, "client_id": CLIENT, "expires_in": "86300", "expires_on": "4102444800",
            "ext_expires_in": "86399", "not_before": "4102358100", "resource": resource, "token_type": "Bearer",
        });
        return Response::json(200, &grant);
    }
    let form = fields(&request.body);
    let has = |key: &str, value: &str| form.get(key).is_some_and(|given| given == value);
    if request.method != "POST" || path != format!("/{TENANT}/oauth2/v2.0/token") {
        refuse(400, "AADSTS90002: no such tenant")
    } else if !has("grant_type", "client_credentials")
        || !has("scope", &format!("{}/.default", world.endpoint))
    {
        refuse(400, "AADSTS70011: the scope is not valid")
    } else if has("client_id", CLIENT)
        && (has("client_secret", CLIENT_SECRET) || has("client_assertion", ASSERTION))
    {
        Response::json(
            200,
            &json!({ "token_type": "Bearer", "expires_in": 3599, "ext_expires_in": 3599, "access_token": TOKEN }),
        )
    } else {
        refuse(401, "AADSTS7000215: the credential is not valid")
    }
}
