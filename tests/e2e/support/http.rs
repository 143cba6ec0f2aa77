//! A minimal HTTP/1.1 server on loopback that can also misbehave, which real servers make hard.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::Value;

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    /// With its query.
    pub path: String,
    /// Names are in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn is(&self, method: &str, path_part: &str) -> bool {
        self.method == method && self.path.contains(path_part)
    }
}

#[derive(Debug, Clone)]
pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn json(status: u16, body: &Value) -> Self {
        Self {
            status,
            headers: vec![("content-type".into(), "application/json".into())],
            body: body.to_string().into_bytes(),
        }
    }
}

pub enum Answer {
    Respond(Response),
    /// Closes the connection without a word.
    Disconnect,
    /// Says nothing until the client gives up.
    Hang,
}

pub struct Server {
    pub address: SocketAddr,
    is_stopped: Arc<AtomicBool>,
}

impl Server {
    /// `wrap` may put TLS around each connection.
    pub fn start<S: Read + Write>(
        wrap: impl Fn(TcpStream) -> S + Send + Sync + 'static,
        answer: impl Fn(Request) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), is_stopped: Arc::default() };
        let (is_stopped, handlers) = (server.is_stopped.clone(), Arc::new((wrap, answer)));
        thread::spawn(move || {
            for stream in
                listener.incoming().flatten().take_while(|_| !is_stopped.load(Ordering::SeqCst))
            {
                let handlers = handlers.clone();
                stream.set_nodelay(true).unwrap();
                thread::spawn(move || serve(BufReader::new(handlers.0(stream)), &handlers.1));
            }
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::SeqCst);
        // Wakes the listener so that it sees the flag.
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(
    mut stream: BufReader<impl Read + Write>,
    answer: &impl Fn(Request) -> Answer,
) -> Option<()> {
    loop {
        let response = match answer(read_request(&mut stream)?) {
            Answer::Respond(response) => response,
            Answer::Disconnect => return None,
            Answer::Hang => return stream.read_to_end(&mut Vec::new()).ok().map(drop),
        };
        let headers: String =
            response.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head = format!(
            "HTTP/1.1 {} \r\n{headers}content-length: {}\r\n\r\n",
            response.status,
            response.body.len()
        );
        stream.get_mut().write_all(&[head.into_bytes(), response.body].concat()).ok()?;
        stream.get_mut().flush().ok()?;
    }
}

fn read_request(stream: &mut impl BufRead) -> Option<Request> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        stream.read_until(b'\n', &mut head).ok().filter(|read| *read > 0)?;
    }
    let mut slots = [httparse::EMPTY_HEADER; 64];
    let mut parsed = httparse::Request::new(&mut slots);
    parsed.parse(&head).ok()?;
    let headers = parsed.headers.iter().map(|header| {
        (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned())
    });
    let mut request = Request {
        method: parsed.method?.to_owned(),
        path: parsed.path?.to_owned(),
        headers: headers.collect(),
        body: Vec::new(),
    };
    request.body =
        vec![0; request.header("content-length").map_or(Some(0), |length| length.parse().ok())?];
    stream.read_exact(&mut request.body).ok()?;
    Some(request)
}
