//! The server on loopback to which a person's browser returns after signing in.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::Url;

use crate::config::web_url;

/// How long a connection may stay open without sending a request.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// A port on loopback that waits for one callback.
pub(crate) struct CallbackListener {
    listener: TcpListener,
    origin: String,
}

/// The request with which the browser returned.
pub(crate) struct Callback {
    pub url: Url,
}

impl Callback {
    /// Returns why the sign-in was refused, if it was.
    pub fn refusal(&self) -> Option<String> {
        let error = query_parameter(&self.url, "error")?;
        let description = query_parameter(&self.url, "error_description").unwrap_or_default();
        Some(format!("{error} {description}"))
    }
}

impl CallbackListener {
    /// Listens on `port`, or on any free port if that is 0.
    pub async fn bind(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind(("127.0.0.1", port)).await?;
        let origin = format!("http://{}", listener.local_addr()?);
        Ok(Self { listener, origin })
    }

    /// Returns the address to which the authorisation server is to send the browser.
    pub fn redirect_uri(&self) -> String {
        format!("{}/callback", self.origin)
    }

    /// Waits for the browser to return from `sign_in_page`, and answers it.
    ///
    /// Browsers also open idle connections and ask for icons. So connections are served side by
    /// side, and only the request that has the page's `state` counts.
    pub async fn wait(self, sign_in_page: &Url) -> io::Result<Callback> {
        let state = query_parameter(sign_in_page, "state");
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept() => {
                    let (socket, _) = accepted?;
                    connections.spawn(serve(socket, self.origin.clone(), state.clone()));
                }
                Some(served) = connections.join_next() => {
                    if let Ok(Some(url)) = served {
                        return Ok(Callback { url });
                    }
                }
            }
        }
    }
}

/// Answers one request, and returns its URL if it is the callback.
async fn serve(socket: TcpStream, origin: String, state: Option<String>) -> Option<Url> {
    let callback = Arc::new(OnceLock::new());
    let received = callback.clone();
    let service = service_fn(move |request: Request<_>| {
        let response = match web_url(&format!("{origin}{}", request.uri())) {
            Some(url) if query_parameter(&url, "state") == state => {
                received.get_or_init(|| url);
                closing_page()
            }
            _ => not_found(),
        };
        std::future::ready(Ok::<_, Infallible>(response))
    });
    // The callback counts even if the browser leaves before it has read the answer.
    let _ = http1::Builder::new()
        .keep_alive(false)
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .serve_connection(TokioIo::new(socket), service)
        .await;
    callback.get().cloned()
}

fn closing_page() -> Response<String> {
    let mut response = Response::new("You can go back to Colossus.\n".into());
    let plain_text = HeaderValue::from_static("text/plain");
    response.headers_mut().insert(CONTENT_TYPE, plain_text);
    response
}

fn not_found() -> Response<String> {
    let mut response = Response::default();
    *response.status_mut() = StatusCode::NOT_FOUND;
    response
}

fn query_parameter(url: &Url, name: &str) -> Option<String> {
    let (_, value) = url.query_pairs().find(|(key, _)| key == name)?;
    Some(value.into())
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    async fn get(address: SocketAddr, target: &str) -> String {
        let mut socket = TcpStream::connect(address).await.unwrap();
        let request = format!("GET {target} HTTP/1.1\r\nhost: {address}\r\n\r\n");
        socket.write_all(request.as_bytes()).await.unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).await.unwrap();
        response
    }

    #[tokio::test]
    async fn only_the_right_state_counts_and_idle_connections_do_not_delay_it() {
        let listener = CallbackListener::bind(0).await.unwrap();
        let address = listener.listener.local_addr().unwrap();
        let page = Url::parse("https://issuer.example/authorize?state=ours").unwrap();
        let mut idle = Vec::new();
        for _ in 0..10 {
            idle.push(TcpStream::connect(address).await.unwrap());
        }

        let browser = async {
            for other in ["/favicon.ico", "/callback?state=theirs&code=1"] {
                assert!(get(address, other).await.starts_with("HTTP/1.1 404"));
            }
            get(address, "/callback?state=ours&code=2").await
        };
        let both = async { tokio::join!(listener.wait(&page), browser) };
        let (callback, answer) = tokio::time::timeout(IDLE_TIMEOUT / 3, both).await.unwrap();

        assert_eq!(callback.unwrap().url.query(), Some("state=ours&code=2"));
        assert!(answer.ends_with("You can go back to Colossus.\n"));
    }
}
