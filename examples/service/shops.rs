//! The service's own data, which a real one would keep in its database: shops, people and orders.

use serde::Serialize;

/// A tenant of the service.
pub struct Shop {
    pub name: &'static str,
    pub currency: &'static str,
    /// The help page that all its customers can search.
    pub returns_policy: &'static str,
}

pub static SHOPS: [Shop; 2] = [
    Shop {
        name: "Acme",
        currency: "USD",
        returns_policy: "You can return anything within 30 days of its delivery. \
            It should be clean and in its box, but you need no receipt. \
            We pay for the postage, and send your money back within a week of getting the parcel.",
    },
    Shop {
        name: "Globex",
        currency: "EUR",
        returns_policy: "You can return unopened goods within 14 days. You pay for the postage.",
    },
];

/// A customer of a shop, or one of its staff.
pub struct Person {
    pub name: &'static str,
    pub shop: &'static Shop,
    pub is_staff: bool,
}

pub static PEOPLE: [Person; 5] = [
    Person::new("ada", &SHOPS[0], false),
    Person::new("ben", &SHOPS[0], false),
    Person::new("eva", &SHOPS[0], true),
    Person::new("cy", &SHOPS[1], false),
    Person::new("gil", &SHOPS[1], true),
];

impl Person {
    const fn new(name: &'static str, shop: &'static Shop, is_staff: bool) -> Self {
        Self {
            name,
            shop,
            is_staff,
        }
    }
}

impl Shop {
    pub fn customers(&self) -> impl Iterator<Item = &'static Person> {
        let is_customer = |person: &&Person| person.shop.name == self.name && !person.is_staff;
        PEOPLE.iter().filter(is_customer)
    }
}

#[derive(Serialize)]
pub struct Order {
    pub number: u32,
    #[serde(skip)]
    customer: &'static str,
    pub item: &'static str,
    pub price: u32,
}

static ORDERS: [Order; 4] = [
    Order::new(1001, "ada", "kettle", 40),
    Order::new(1002, "ada", "teapot", 25),
    Order::new(1003, "ben", "toaster", 60),
    Order::new(2001, "cy", "lamp", 80),
];

impl Order {
    const fn new(number: u32, customer: &'static str, item: &'static str, price: u32) -> Self {
        Self {
            number,
            customer,
            item,
            price,
        }
    }

    pub fn all_of(customer: &str) -> impl Iterator<Item = &'static Self> {
        ORDERS
            .iter()
            .filter(move |order| order.customer == customer)
    }
}
