//! Resource Manager's front door: the token, the shipped role, paths, versions and paging.

use serde_json::{Value, json};

use super::entra::{TOKEN, fields};
use super::{
    CLUSTER, CLUSTER_RESOURCE_GROUP, LOCATION, RESOURCE_GROUP, SUBSCRIPTION, World, catalogue,
    error,
};
use crate::support::http::{Request, Response};
use crate::support::{items, merged};

/// Assigned on the resource groups, and on the whole subscription.
const ROLE: &str = include_str!("../../../../jobs/azure/role.json");
const SUBSCRIPTION_ROLE: &str = include_str!("../../../../jobs/azure/role-subscription.json");

pub(super) fn answer(world: &mut World, request: &Request) -> Response {
    route(world, request).unwrap_or_else(|refusal| refusal)
}

fn route(world: &mut World, request: &Request) -> Result<Response, Response> {
    if request.header("authorization") != Some(&format!("Bearer {TOKEN}")) {
        return Err(error(401, "InvalidAuthenticationToken", "The access token is not valid."));
    }
    let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
    let (path, query) = (path.to_lowercase(), fields(query.as_bytes()));
    let (scope, resource) = path.split_once("/providers/").ok_or_else(not_found)?;
    let segments: Vec<&str> = resource.split('/').collect();
    let (group, version) = match segments[..] {
        ["microsoft.compute", "skus"] => (None, "2021-07-01"),
        ["microsoft.compute", "locations", ..] => (None, "2024-07-01"),
        [_, "locations", ..] => (None, "2016-03-30"),
        ["microsoft.compute", ..] => (Some(RESOURCE_GROUP), "2024-07-01"),
        _ => (Some(CLUSTER_RESOURCE_GROUP), "2026-05-01"),
    };
    let group = group.map(|name| format!("/resourceGroups/{name}")).unwrap_or_default();
    if scope != format!("/subscriptions/{SUBSCRIPTION}{group}").to_lowercase() {
        return Err(error(404, "ResourceGroupNotFound", "The resource group could not be found."));
    }
    let parameter = |name: &str| query.get(name).map(String::as_str);
    if parameter("api-version") != Some(version) {
        return Err(error(400, "InvalidApiVersionParameter", "The api-version is not valid."));
    }
    authorize(if group.is_empty() { SUBSCRIPTION_ROLE } else { ROLE }, &request.method, &segments)?;

    let is_expanded = parameter("$expand") == Some("instanceView");
    let set = |name: &str| {
        let is_named = |own: String| own.eq_ignore_ascii_case(name);
        let mut fleets = world.fleets.iter();
        fleets
            .position(|fleet| !fleet.is_gone && fleet.group.set_name().is_some_and(is_named))
            .ok_or_else(not_found)
    };
    let standard = || world.fleets.iter().filter(|fleet| fleet.has_standard_vms());
    let one = |object: &Value| Ok(Response::json(200, object));
    let all: Vec<Value> = match (request.method.as_str(), &segments[1..]) {
        ("GET", ["skus"]) if parameter("$filter") == Some(&format!("location eq '{LOCATION}'")) => {
            catalogue::skus(world)
        }
        ("GET", ["locations", LOCATION, "usages"]) => world.usages(),
        ("GET", ["locations", LOCATION, kind @ ("operations" | "operationresults"), id]) => {
            let operation =
                world.operations.get(id.parse::<usize>().unwrap()).ok_or_else(not_found)?;
            let is_result = *kind == "operationresults" || parameter("monitor").is_some();
            return if is_result { Ok(result_of(operation)) } else { one(operation) };
        }
        ("GET", ["virtualmachinescalesets"]) => {
            let sets = world
                .fleets
                .iter()
                .filter(|fleet| !fleet.is_gone && fleet.group.set_name().is_some());
            world
                .malformed_sets
                .iter()
                .cloned()
                .chain(sets.map(|fleet| fleet.as_scale_set()))
                .collect()
        }
        ("GET", ["virtualmachinescalesets", name]) => {
            return one(&world.fleets[set(name)?].as_scale_set());
        }
        ("GET", ["virtualmachinescalesets", name, "instanceview"]) => {
            let fleet = &world.fleets[set(name)?];
            if fleet.has_standard_vms() {
                return Err(error(400, "BadRequest", "A Flexible scale set has no instance view."));
            }
            return one(&fleet.instance_view());
        }
        ("PATCH", ["virtualmachinescalesets", name]) => {
            return world.update_set(set(name)?, request);
        }
        ("POST", ["virtualmachinescalesets", name, "delete"]) => {
            return world.delete_instances(set(name)?, request);
        }
        ("GET", ["virtualmachinescalesets", name, "virtualmachines"]) => {
            let fleet = &world.fleets[set(name)?];
            if fleet.has_standard_vms() && is_expanded {
                return Err(error(
                    400,
                    "BadRequest",
                    "A Flexible scale set has no instance views.",
                ));
            }
            fleet.as_vms(is_expanded)
        }
        ("GET", ["virtualmachines"]) => match parameter("$filter") {
            None if is_expanded => {
                return Err(error(400, "BadRequest", "$expand needs a $filter."));
            }
            None => standard().flat_map(|fleet| fleet.as_vms(false)).collect(),
            Some(filter) => standard()
                .filter(|fleet| {
                    filter == format!("'virtualMachineScaleSet/id' eq '{}'", fleet.set_id())
                })
                .flat_map(|fleet| fleet.as_vms(is_expanded))
                .collect(),
        },
        ("GET", ["virtualmachines", name, "instanceview"]) => {
            let vm =
                standard().find_map(|fleet| fleet.vms.iter().find(|vm| fleet.vm_name(vm) == *name));
            return one(&vm.ok_or_else(not_found)?.instance_view());
        }
        ("GET", ["managedclusters", CLUSTER]) => {
            let properties =
                json!({ "provisioningState": "Succeeded", "nodeResourceGroup": RESOURCE_GROUP });
            return one(
                &json!({ "name": CLUSTER, "properties": merged(properties, world.cluster.clone()) }),
            );
        }
        ("GET", ["managedclusters", CLUSTER, "agentpools"]) => {
            world.pools.keys().map(|name| world.describe_pool(name)).collect()
        }
        (method, ["managedclusters", CLUSTER, "agentpools", name, rest @ ..])
            if world.pools.contains_key(name) =>
        {
            return match (method, rest) {
                ("GET", []) => one(&world.describe_pool(name)),
                ("PUT", []) => world.put_pool(name, request),
                ("POST", ["deletemachines"]) => world.delete_machines(name, request),
                _ => Err(not_found()),
            };
        }
        _ => return Err(not_found()),
    };
    Ok(world.page(request, &all))
}

/// An action is named by the provider, the resource types and a verb.
fn authorize(role: &str, method: &str, segments: &[&str]) -> Result<(), Response> {
    let verb = match method {
        "GET" => "read",
        "POST" => "action",
        "DELETE" => "delete",
        _ => "write",
    };
    let role: Value = role.parse().unwrap();
    let types: Vec<&str> = segments.iter().copied().skip(1).step_by(2).collect();
    let action = format!("{}/{}/{verb}", segments[0], types.join("/"));
    match items(&role["Actions"])
        .iter()
        .any(|granted| granted.as_str().unwrap().eq_ignore_ascii_case(&action))
    {
        true => Ok(()),
        false => {
            Err(error(403, "AuthorizationFailed", &format!("The client may not perform {action}.")))
        }
    }
}

/// What the write would have answered, had it waited.
fn result_of(operation: &Value) -> Response {
    let bare = |status| Response { status, headers: Vec::new(), body: Vec::new() };
    match operation["status"].as_str().unwrap() {
        "InProgress" => bare(202),
        "Succeeded" => bare(204),
        _ => Response::json(409, &json!({ "error": operation["error"] })),
    }
}

fn not_found() -> Response {
    error(404, "ResourceNotFound", "The resource was not found.")
}

impl World {
    fn page(&self, request: &Request, all: &[Value]) -> Response {
        let (link, start) = request.path.split_once("&$skiptoken=").unwrap_or((&request.path, "0"));
        let start: usize = start.parse().unwrap();
        let mut page =
            json!({ "value": Vec::from_iter(all.iter().skip(start).take(self.page_size)) });
        // AKS ends every list with an empty page.
        let is_open_ended = request.path.contains("/agentPools") && start < all.len();
        if is_open_ended || start + self.page_size < all.len() {
            page["nextLink"] =
                format!("{}{link}&$skiptoken={}", self.endpoint, start + self.page_size).into();
        }
        Response::json(200, &page)
    }

    pub(super) fn operation_link(&self, provider: &str, operation: usize) -> String {
        let path = format!(
            "subscriptions/{SUBSCRIPTION}/providers/{provider}/locations/{LOCATION}/operations/{operation}"
        );
        let version = if provider == "Microsoft.Compute" { "2024-07-01" } else { "2016-03-30" };
        let (certificate, signature) = ("certificate".repeat(240), "signature".repeat(38));
        format!(
            "{}/{path}?api-version={version}&t=1&c={certificate}&s={signature}&h=digest",
            self.endpoint
        )
    }
}
