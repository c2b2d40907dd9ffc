//! Connects to the first Temporal address that answers, and lists the workers that poll there.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use temporalio_client::errors::ClientConnectError;
use temporalio_client::tonic::{Code, IntoRequest, Response, Status};
use temporalio_client::{
    Client, ClientOptions, ClientTlsOptions, Connection, ConnectionOptions, GrpcCompression,
    NamespacedClient, PayloadLimitsOptions, TlsOptions,
};
use temporalio_common::protos::temporal::api::enums::v1::{DescribeTaskQueueMode, TaskQueueType};
use temporalio_common::protos::temporal::api::taskqueue::v1::{PollerInfo, TaskQueue};
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeTaskQueueRequest;
use tokio::time::timeout;

use super::error::{Refusal, TemporalError, root_cause};
use super::names::Card;
use crate::config::client::{ClientConfig, Tls};
use crate::model::duration::Rounded;

/// A live worker renews its poll every minute, but Temporal lists a dead one for five.
const STALE_SECONDS: i64 = 90;

/// Tries the addresses in order, each for `connect_timeout`.
pub(super) async fn connect(
    config: &ClientConfig,
    identity: &str,
) -> Result<Client, TemporalError> {
    let tls = tls_options(&config.tls.clone().unwrap_or_default())?;
    let mut addresses = Vec::new();
    for address in &config.initial_peers {
        let url = config.url(address).map_err(|why| TemporalError::failed("connect", why))?;
        let options = ConnectionOptions::new(url.clone())
            .identity(identity)
            .maybe_tls_options((url.scheme() == "https").then(|| tls.clone()))
            .maybe_api_key(config.api_key.as_ref().map(|key| key.0.clone()))
            .connect_timeout(config.connect_timeout)
            // A balanced channel connects lazily, which would hide a wrong address.
            .dns_load_balancing(None)
            .grpc_compression(GrpcCompression::None)
            // Messages are kept within the server's limit here, so a warning at a quarter of it is noise.
            .payload_limits(PayloadLimitsOptions::builder().payloads_warn_size(0).build())
            .build();
        let cause = match timeout(config.connect_timeout, Connection::connect(options)).await {
            Ok(Ok(connection)) => {
                let options = ClientOptions::new(config.namespace.clone()).build();
                return Client::new(connection, options)
                    .map_err(|error| TemporalError::failed("set up the Temporal client", error));
            }
            Ok(Err(ClientConnectError::SystemInfoCallError(status))) => describe(&status),
            Ok(Err(error)) => root_cause(&error),
            Err(_) => format!("no answer within {}", Rounded(config.connect_timeout)),
        };
        addresses.push(Refusal { name: address.clone(), cause });
    }
    Err(TemporalError::Unreachable { addresses })
}

fn tls_options(tls: &Tls) -> Result<TlsOptions, TemporalError> {
    let read = |path: &Path| {
        fs::read(path).map_err(|error| TemporalError::failed(format!("read {path:?}"), error))
    };
    let own = match (&tls.cert, &tls.key) {
        (Some(cert), Some(key)) => Some(
            ClientTlsOptions::builder()
                .client_cert(read(cert)?)
                .client_private_key(read(key)?)
                .build(),
        ),
        _ => None,
    };
    Ok(TlsOptions::builder()
        .maybe_server_root_ca_cert(tls.ca.as_deref().map(read).transpose()?)
        .maybe_domain(tls.server_name.clone())
        .maybe_client_tls_options(own)
        .build())
}

/// A refusal in a few words. `Status`'s own `Display` would print its metadata too.
pub(super) fn describe(status: &Status) -> String {
    match (std::error::Error::source(status), status.code()) {
        (Some(source), _) => root_cause(source),
        (None, Code::Unauthenticated | Code::PermissionDenied) => {
            format!("{}; check the API key and the namespace", status.message())
        }
        (None, code) if status.message().is_empty() => code.description().to_lowercase(),
        (None, _) => status.message().to_owned(),
    }
}

/// Whether asking again later may help.
pub(super) fn is_transient(status: &Status) -> bool {
    !matches!(
        status.code(),
        Code::NotFound
            | Code::InvalidArgument
            | Code::PermissionDenied
            | Code::Unauthenticated
            | Code::Unimplemented
    )
}

/// The workers that have polled the shared queue lately, the latest of each name. Some may have
/// died since.
pub(super) async fn list_workers(client: &Client, queue: &str) -> Result<Vec<Card>, Status> {
    let pollers = pollers(client, queue).await?;
    let seen = pollers.iter().filter_map(|poller| {
        Some((poller.last_access_time?.seconds, poller.identity.parse::<Card>().ok()?))
    });
    let mut seen: Vec<_> = seen.collect();
    // Ages are measured from the latest poll, so that no two machines' clocks are compared.
    let latest = seen.iter().map(|&(time, _)| time).max().unwrap_or_default();
    seen.retain(|&(time, _)| latest - time <= STALE_SECONDS);
    seen.sort_by_key(|(_, card)| card.started);
    let by_name: BTreeMap<_, _> =
        seen.into_iter().map(|(_, card)| (card.name.clone(), card)).collect();
    Ok(by_name.into_values().collect())
}

/// A queue has several partitions. The plain question is fresh, but sees only the first. The
/// enhanced one sees all, but is cached for seconds and may go away. So both are asked.
#[allow(deprecated, reason = "nothing else lists the pollers of every partition")]
async fn pollers(client: &Client, queue: &str) -> Result<Vec<PollerInfo>, Status> {
    let plain = DescribeTaskQueueRequest {
        namespace: client.namespace(),
        task_queue: Some(TaskQueue { name: queue.to_owned(), ..TaskQueue::default() }),
        task_queue_type: TaskQueueType::Activity.into(),
        ..DescribeTaskQueueRequest::default()
    };
    let enhanced = DescribeTaskQueueRequest {
        api_mode: DescribeTaskQueueMode::Enhanced.into(),
        task_queue_types: vec![TaskQueueType::Activity.into()],
        report_pollers: true,
        ..plain.clone()
    };
    let ask = async |request: DescribeTaskQueueRequest| {
        let mut service = client.connection().workflow_service();
        service.describe_task_queue(request.into_request()).await.map(Response::into_inner)
    };
    let (plain, enhanced) = tokio::join!(ask(plain), ask(enhanced));
    let versions = enhanced.unwrap_or_default().versions_info.into_values();
    let others =
        versions.flat_map(|version| version.types_info.into_values()).flat_map(|info| info.pollers);
    Ok(plain?.pollers.into_iter().chain(others).collect())
}
