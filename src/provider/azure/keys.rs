//! The keys of `azure.json` and the variables, as Cluster Autoscaler names them.

/// Each setting's names, weakest first. Those in capitals are variables, and outrank the file.
pub(super) type Names = &'static [&'static str];
pub(super) const CLOUD: Names = &["cloud", "ARM_CLOUD"];
pub(super) const ENDPOINT: Names = &["resourceManagerEndpoint"];
pub(super) const AUTHORITY: Names = &["AZURE_AUTHORITY_HOST"];
pub(super) const METADATA_HOST: Names = &["AZURE_POD_IDENTITY_AUTHORITY_HOST"];
pub(super) const LOCATION: Names = &["location", "LOCATION"];
pub(super) const SUBSCRIPTION: Names = &["subscriptionId", "ARM_SUBSCRIPTION_ID"];
pub(super) const RESOURCE_GROUP: Names = &["resourceGroup", "ARM_RESOURCE_GROUP"];
pub(super) const CLUSTER: Names = &["clusterName", "CLUSTER_NAME"];
pub(super) const CLUSTER_RESOURCE_GROUP: Names =
    &["clusterResourceGroup", "ARM_CLUSTER_RESOURCE_GROUP"];
pub(super) const VM_TYPE: Names = &["vmType", "ARM_VM_TYPE"];
pub(super) const FORCE_DELETE: Names = &["enableForceDelete", "AZURE_ENABLE_FORCE_DELETE"];
pub(super) const AUTH_METHOD: Names = &["authMethod"];
pub(super) const TENANT: Names = &["tenantId", "ARM_TENANT_ID", "AZURE_TENANT_ID"];
pub(super) const CLIENT: Names = &["aadClientId", "ARM_CLIENT_ID", "AZURE_CLIENT_ID"];
pub(super) const SECRET: Names = &["aadClientSecret", "ARM_CLIENT_SECRET"];
pub(super) const SDK_SECRET: Names = &["AZURE_CLIENT_SECRET"];
pub(super) const CERTIFICATE: Names = &["aadClientCertPath", "ARM_CLIENT_CERT_PATH"];
pub(super) const USE_MANAGED: Names =
    &["useManagedIdentityExtension", "ARM_USE_MANAGED_IDENTITY_EXTENSION"];
pub(super) const MANAGED_ID: Names = &["userAssignedIdentityID", "ARM_USER_ASSIGNED_IDENTITY_ID"];
pub(super) const USE_WORKLOAD: Names = &[
    "useFederatedWorkloadIdentityExtension",
    "useWorkloadIdentityExtension",
    "ARM_USE_FEDERATED_WORKLOAD_IDENTITY_EXTENSION",
    "ARM_USE_WORKLOAD_IDENTITY_EXTENSION",
];
pub(super) const TOKEN_FILE: Names = &["aadFederatedTokenFile", "AZURE_FEDERATED_TOKEN_FILE"];
/// They would send requests to other resources than we do, so they cannot be passed over.
pub(super) const AKS_INTERNAL: [Names; 3] = [
    &["hostedSubscriptionID", "HOSTED_SUBSCRIPTION_ID"],
    &["hostedResourceGroup", "HOSTED_RESOURCE_GROUP"],
    &["hostedResourceProxyURL", "HOSTED_RESOURCE_PROXY_URL"],
];

/// All that may be taken from the cluster.
pub(super) const PLACE: [Names; 6] =
    [SUBSCRIPTION, RESOURCE_GROUP, LOCATION, CLUSTER, CLUSTER_RESOURCE_GROUP, VM_TYPE];
pub(super) const ACCESS: [Names; 12] = [
    CLOUD,
    ENDPOINT,
    FORCE_DELETE,
    AUTH_METHOD,
    TENANT,
    CLIENT,
    SECRET,
    CERTIFICATE,
    USE_MANAGED,
    MANAGED_ID,
    USE_WORKLOAD,
    TOKEN_FILE,
];

pub(super) fn is_variable(name: &str) -> bool {
    name.starts_with(char::is_uppercase)
}
