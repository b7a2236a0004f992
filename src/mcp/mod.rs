//! The MCP server: the commands, as tools for an assistant.
//!
//! A tool that only reads calls its command's function here. One that builds or runs tests calls it in a child
//! e2e-ai, which can be cancelled alone, and whose children cannot write to the protocol's stream.

mod call;
mod tools;
mod truncation;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use e2e_ai::LiveDatabase;
use e2e_core::{Error, Result, STACK_BYTES, did_you_mean};
use e2e_project::Project;
use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::{mpsc, watch};

use self::call::Call;
use crate::cli::Global;
use crate::output::Output;

/// Clients time out a call that sends no progress for a minute.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);
const ROOT_VARIABLES: [&str; 2] = ["E2E_AI_PROJECT_ROOT", "TEST_EZ_PROJECT_ROOT"];

struct Server {
    global: Global,
    live: Arc<LiveDatabase>,
    tools: Vec<tools::Definition>,
    /// Its sender is dropped when the client closes stdin.
    is_connected: watch::Receiver<()>,
}

/// Returns once the client has disconnected and every child has exited.
pub fn serve_stdio(global: Global) -> Result<Output> {
    if global.json {
        return Err(Error::input("`mcp` uses stdout for the protocol, so it takes no --json")
            .hint("Omit --json."));
    }
    let configured_root = ROOT_VARIABLES
        .iter()
        .find_map(|name| std::env::var_os(name).filter(|value| !value.is_empty()));
    let directory = std::path::PathBuf::from(configured_root.unwrap_or_else(|| ".".into()));
    e2e_core::fs::canonicalize(&directory)
        .and_then(|directory| std::env::set_current_dir(Project::find_root(&directory)))
        .map_err(|error| {
            Error::input(format!("cannot open the project {}: {error}", directory.display()))
                .hint(format!("Correct {}.", ROOT_VARIABLES[0]))
        })?;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .thread_stack_size(STACK_BYTES)
        .build();
    let runtime =
        runtime.map_err(|error| Error::environment(format!("cannot start the server: {error}")))?;
    let outcome = runtime.block_on(async {
        let ((stdin, stdout), (connection, is_connected)) =
            (rmcp::transport::io::stdio_pipes(), watch::channel(()));
        let server = Server {
            global: Global { json: true, key: None, ..global },
            live: Arc::default(),
            tools: tools::list_definitions(),
            is_connected,
        };
        match server.serve((EofNotifier { stdin, connection: Some(connection) }, stdout)).await {
            Ok(running) => running.waiting().await.map(drop).map_err(|error| error.to_string()),
            Err(rmcp::service::ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error.to_string()),
        }
    });
    runtime.shutdown_timeout(call::SHUTDOWN_TIMEOUT);
    outcome.map(|()| Output::default()).map_err(|reason| {
        Error::input(format!("the MCP session failed: {reason}"))
            .hint("`e2e-ai mcp` is for an assistant to start. See `e2e-ai init --mcp`.")
    })
}

/// Notifies the running calls as soon as stdin reaches EOF.
struct EofNotifier<R> {
    stdin: R,
    connection: Option<watch::Sender<()>>,
}

impl<R: AsyncRead + Unpin> AsyncRead for EofNotifier<R> {
    fn poll_read(
        mut self: std::pin::Pin<&mut Self>,
        context: &mut std::task::Context,
        buffer: &mut ReadBuf,
    ) -> std::task::Poll<std::io::Result<()>> {
        let capacity = buffer.remaining();
        let outcome =
            std::task::ready!(std::pin::Pin::new(&mut self.stdin).poll_read(context, buffer));
        self.connection.take_if(|_| capacity > 0 && buffer.remaining() == capacity);
        outcome.into()
    }
}

/// Cancels a request's child process, however the request ends.
struct CancelOnDrop(Arc<OnceLock<Instant>>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.get_or_init(Instant::now);
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("e2e-ai", env!("CARGO_PKG_VERSION")))
            .with_instructions(tools::INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.iter().map(|it| it.tool.clone()).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(definition) = self.tools.iter().find(|it| it.tool.name == request.name) else {
            let hint = did_you_mean(&request.name, self.tools.iter().map(|it| &*it.tool.name));
            return Err(ErrorData::invalid_params(
                format!("there is no tool `{}`. {hint}", request.name),
                None,
            ));
        };
        let ((progress_sender, mut progress_receiver), cancel) =
            (mpsc::unbounded_channel(), CancelOnDrop(Arc::default()));
        let call = Call {
            global: self.global.clone(),
            live: self.live.clone(),
            cancelled_at: cancel.0.clone(),
            progress_sender,
        };
        let handler = definition.handler.clone();
        let mut task = tokio::task::spawn_blocking(move || {
            handler(&call, request.arguments.unwrap_or_default()).into_result()
        });

        let (token, mut is_connected) =
            (context.meta.get_progress_token(), self.is_connected.clone());
        let mut message = "working".to_owned();
        let mut progress = 0.0;
        loop {
            progress += 1.0;
            let is_active = cancel.0.get().is_none();
            tokio::select! {
                biased;
                () = context.ct.cancelled(), if is_active => drop(cancel.0.set(Instant::now())),
                Err(_) = is_connected.changed(), if is_active => drop(cancel.0.set(Instant::now())),
                Some(line) = progress_receiver.recv() => message = line,
                result = &mut task => return result.map(Into::into).map_err(|panic| ErrorData::internal_error(panic.to_string(), None)),
                () = tokio::time::sleep(HEARTBEAT_INTERVAL) => {}
            }
            if let Some(token) = token.clone().filter(|_| cancel.0.get().is_none()) {
                // A disconnected client is detected above.
                let _ = context
                    .peer
                    .notify_progress(
                        ProgressNotificationParam::new(token, progress).with_message(&message),
                    )
                    .await;
            }
        }
    }
}
