//! A scripted server on loopback, made with Node's `http` module.

use std::cell::RefCell;
use std::rc::Rc;

use js_sys::{Function, Promise};
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

#[wasm_bindgen(module = "node:http")]
extern "C" {
    #[wasm_bindgen(js_name = createServer)]
    fn create_server(handler: &JsValue) -> Listener;
}

#[wasm_bindgen]
extern "C" {
    type Listener;
    #[wasm_bindgen(method)]
    fn listen(this: &Listener, port: u16, host: &str, then: &Function);
    #[wasm_bindgen(method)]
    fn address(this: &Listener) -> Address;
    #[wasm_bindgen(method)]
    fn close(this: &Listener);
    #[wasm_bindgen(method, js_name = closeAllConnections)]
    fn close_all_connections(this: &Listener);

    type Address;
    #[wasm_bindgen(method, getter)]
    fn port(this: &Address) -> u16;

    type Request;
    #[wasm_bindgen(method, getter)]
    fn method(this: &Request) -> String;

    #[derive(Clone)]
    type Response;
    #[wasm_bindgen(method, setter = statusCode)]
    fn set_status(this: &Response, status: u16);
    #[wasm_bindgen(method, js_name = setHeader)]
    fn set_header(this: &Response, name: &str, value: &str);
    #[wasm_bindgen(method)]
    fn write(this: &Response, chunk: &str, then: &JsValue);
    #[wasm_bindgen(method)]
    fn end(this: &Response, body: &str);
    #[wasm_bindgen(method)]
    fn destroy(this: &Response);
}

#[derive(Clone)]
pub enum Act {
    /// Sends this status, which is also the body.
    Status(u16),
    /// The same, with a header.
    Header(u16, &'static str, String),
    /// Closes the connection partway through the body of a 200.
    Cut,
    Reset,
    Hang,
}

pub struct Server {
    listener: Listener,
    methods: Rc<RefCell<Vec<String>>>,
}

impl Server {
    /// Meets each request with the next act, and then repeats the last.
    pub async fn scripted<const N: usize>(script: [Act; N]) -> Self {
        let methods = Rc::new(RefCell::new(Vec::new()));
        let seen = Rc::clone(&methods);
        let handler = Closure::<dyn Fn(_, _)>::new(move |request: Request, response: Response| {
            seen.borrow_mut().push(request.method());
            script[seen.borrow().len().min(N) - 1].perform(&response);
        });
        let listener = create_server(&handler.into_js_value());
        let listening = Promise::new(&mut |then, _| listener.listen(0, "127.0.0.1", &then));
        JsFuture::from(listening).await.unwrap();
        Self { listener, methods }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/", self.listener.address().port())
    }

    pub fn methods(&self) -> Vec<String> {
        self.methods.borrow().clone()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.listener.close();
        self.listener.close_all_connections();
    }
}

impl Act {
    fn perform(&self, response: &Response) {
        match self {
            Self::Status(status) => {
                response.set_status(*status);
                response.end(&status.to_string());
            }
            Self::Header(status, name, value) => {
                response.set_header(name, value);
                Self::Status(*status).perform(response);
            }
            Self::Cut => {
                response.set_header("content-length", "100");
                let cut = response.clone();
                response.write("20", &Closure::once_into_js(move || cut.destroy()));
            }
            Self::Reset => response.destroy(),
            Self::Hang => {}
        }
    }
}
